use smithers::prelude::*;

pub fn example() -> Workflow {
    let limit = 3_usize;
    workflow! {
        <Ralph max_iterations={limit}></Ralph>
    }
}

fn main() {}
