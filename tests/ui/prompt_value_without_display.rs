use smithers::prelude::*;

#[component]
fn Ask(children: String) -> Workflow {
    workflow! { println!("{children}"); }
}

pub fn example() -> Workflow {
    let files = vec!["a.rs"];
    workflow! {
        <Ask>"Work on {files}."</Ask>
    }
}

fn main() {}
