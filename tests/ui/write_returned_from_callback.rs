use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Ralph on_max_iterations={|| use_db().state().set("status", "incomplete")}></Ralph>
    }
}

fn main() {}
