use smithers::prelude::*;

pub fn example(lint: fn() -> Workflow) -> Workflow {
    workflow! {
        lint();
    }
}

fn main() {}
