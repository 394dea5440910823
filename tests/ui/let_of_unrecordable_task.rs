use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        let _started = <Task run={async || Ok(std::time::Instant::now())} />;
    }
}

fn main() {}
