use smithers::prelude::*;

#[component]
fn Phase() -> Workflow {
    workflow! {}
}

fn main() {}
