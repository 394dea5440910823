use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Ralph>
            <Phase name="work">
            <Stop />
        </Ralph>
    }
}

fn main() {}
