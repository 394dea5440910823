use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Ralph on_iteration={|i| i + 1}></Ralph>
    }
}

fn main() {}
