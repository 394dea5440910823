use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Ralph>
            <Stop />
        </Ralf>
    }
}

fn main() {}
