use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Ralph maxIterations={3}></Ralph>
    }
}

fn main() {}
