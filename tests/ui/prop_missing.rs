use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Sleep />
    }
}

fn main() {}
