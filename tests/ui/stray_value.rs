use smithers::prelude::*;

pub fn example() -> Workflow {
    let attempts = 1_u32;
    workflow! {
        {attempts}
        <Stop />
    }
}

fn main() {}
