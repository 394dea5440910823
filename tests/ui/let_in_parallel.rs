use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Parallel>
            let n = <Task run={async || Ok(1)} />;
            println!("{n}");
        </Parallel>
    }
}

fn main() {}
