use smithers::prelude::*;

#[component]
fn Review() -> String {
    String::new()
}

pub fn example() -> Workflow {
    workflow! {
        <Review />
    }
}

fn main() {}
