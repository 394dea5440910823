use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        {["a", "b"].map(|reason| <Fail reason={reason} />)}
    }
}

fn main() {}
