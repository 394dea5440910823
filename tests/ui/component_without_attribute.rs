use smithers::prelude::*;

#[allow(non_snake_case)]
pub fn Review() -> Workflow {
    workflow! {}
}

pub fn example() -> Workflow {
    workflow! {
        <Review />
    }
}

fn main() {}
