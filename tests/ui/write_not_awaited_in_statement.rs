use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        use_db().state().set("phase", "done");
    }
}

fn main() {}
