use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Task run={async || Ok(std::time::Instant::now())} />
    }
}

fn main() {}
