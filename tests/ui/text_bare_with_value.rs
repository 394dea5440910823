use smithers::prelude::*;

#[component]
fn Ask(children: String) -> Workflow {
    workflow! { println!("{children}"); }
}

pub fn example() -> Workflow {
    let attempt = 1;
    workflow! {
        <Ask>Attempt {attempt}</Ask>
    }
}

fn main() {}
