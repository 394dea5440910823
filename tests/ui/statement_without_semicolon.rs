use smithers::prelude::*;

pub fn example() -> Workflow {
    let done = create_signal(false);
    workflow! {
        done.set(true)
        <Stop />
    }
}

fn main() {}
