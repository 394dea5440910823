use smithers::prelude::*;

pub fn example() -> Workflow<u32> {
    let done = create_signal(false);
    workflow! {
        if done.get() { <Task run={async || Ok(1)} /> }
    }
}

fn main() {}
