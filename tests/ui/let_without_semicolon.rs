use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        let n = <Task run={async || Ok(1)} />
        <Stop />
    }
}

fn main() {}
