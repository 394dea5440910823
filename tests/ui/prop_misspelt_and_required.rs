use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Sleep duraton={Duration::ZERO} />
    }
}

fn main() {}
