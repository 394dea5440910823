use smithers::prelude::*;

#[component]
fn Ask(children: String) -> Workflow {
    workflow! { println!("{children}"); }
}

pub fn example() -> Workflow {
    workflow! {
        <Ask>"Answer with {\"approved\": true}."</Ask>
    }
}

fn main() {}
