use smithers::prelude::*;

#[component]
fn Review(rounds: u32) -> Workflow {
    let last = rounds +;
    workflow! { println!("{last}"); }
}

pub fn example() -> Workflow {
    workflow! {
        <Review rounds=1 />
        <Review rounds=2 />
    }
}

fn main() {}
