use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Break value=1 />
    }
}

fn main() {}
