use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        let mut attempts = 0;
        attempts += 1;
    }
}

fn main() {}
