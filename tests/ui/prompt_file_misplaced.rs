use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Prompt file="review.md" />
    }
}

fn main() {}
