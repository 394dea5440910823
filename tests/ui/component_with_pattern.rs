use smithers::prelude::*;

#[component]
fn Review((from, to): (u32, u32)) -> Workflow {
    workflow! { println!("{from} {to}"); }
}

pub fn example() -> Workflow {
    workflow! {
        <Review range={(1, 2)} />
    }
}

fn main() {}
