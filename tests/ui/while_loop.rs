use smithers::prelude::*;

pub fn example() -> Workflow {
    let done = create_signal(false);
    workflow! {
        while !done.get() { <Stop /> }
    }
}

fn main() {}
