use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Stop />
        </Ralph>
    }
}

fn main() {}
