use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Task run={async || 42} />
    }
}

fn main() {}
