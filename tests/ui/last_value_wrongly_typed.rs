use smithers::prelude::*;

pub fn example() -> Workflow<u32> {
    workflow! {
        <Task run={async || Ok(true)} />
    }
}

fn main() {}
