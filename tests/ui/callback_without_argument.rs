use smithers::prelude::*;

pub fn example() -> Workflow {
    let done = create_signal(false);
    workflow! {
        <Task run={async || Ok(1)} on_finished={|| done.set(true)} />
    }
}

fn main() {}
