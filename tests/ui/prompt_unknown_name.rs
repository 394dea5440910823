use smithers::prelude::*;

#[component]
fn Ask(children: String) -> Workflow {
    workflow! { println!("{children}"); }
}

pub fn example() -> Workflow {
    let goal = "the parser";
    workflow! {
        <Ask>"Work on {gaol}."</Ask>
    }
}

fn main() {}
