use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Ralph max_iterations=3 max_iterations=4></Ralph>
    }
}

fn main() {}
