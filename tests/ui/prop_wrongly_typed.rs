use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Ralph max_iterations="3"></Ralph>
    }
}

fn main() {}
