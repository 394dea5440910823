use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Task run={async || {}} on_finished={|()| { use_db().state().set("phase", "done"); }} />
    }
}

fn main() {}
