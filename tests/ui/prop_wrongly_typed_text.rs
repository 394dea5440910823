use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Fail reason=404 />
    }
}

fn main() {}
