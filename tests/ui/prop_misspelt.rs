use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Ralph max_iteration=3></Ralph>
    }
}

fn main() {}
