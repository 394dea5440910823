use smithers::prelude::*;

#[component]
fn Ask(children: String) -> Workflow {
    workflow! { println!("{children}"); }
}

pub fn example() -> Workflow {
    workflow! {
        <Ask>Fix the failing tests.</Ask>
    }
}

fn main() {}
