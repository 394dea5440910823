use smithers::prelude::*;

pub fn example() -> Workflow {
    let done = create_signal(false);
    workflow! {
        if done { <Stop /> }
    }
}

fn main() {}
