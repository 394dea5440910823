use smithers::prelude::*;

pub fn example() -> Workflow {
    let done = create_signal(false);
    workflow! {
        if done.get() { return; }
        <Stop />
    }
}

fn main() {}
