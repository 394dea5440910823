use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Ralph>"Fix the tests."</Ralph>
    }
}

fn main() {}
