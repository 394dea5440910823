use smithers::prelude::*;

#[component(review)]
fn Review() -> Workflow {
    workflow! {}
}

pub fn example() -> Workflow {
    workflow! {
        <Review />
    }
}

fn main() {}
