use smithers::prelude::*;

pub fn example() -> Workflow {
    let mut last = 0;
    workflow! {
        <Ralph on_iteration={|i| last = i}></Ralph>
    }
}

fn main() {}
