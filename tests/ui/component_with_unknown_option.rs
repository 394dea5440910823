use smithers::prelude::*;

#[component]
fn Review(#[prop(optional)] rounds: u32) -> Workflow {
    workflow! { println!("{rounds}"); }
}

pub fn example() -> Workflow {
    workflow! {
        <Review />
    }
}

fn main() {}
