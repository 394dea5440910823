use smithers::prelude::*;

pub fn example() -> Workflow {
    let limit = 3;
    workflow! {
        <Ralph allow_limit=3 > limit></Ralph>
    }
}

fn main() {}
