use smithers::prelude::*;

pub fn example() -> Workflow {
    let limit = 3;
    workflow! {
        <Ralph max_iterations=limit></Ralph>
    }
}

fn main() {}
