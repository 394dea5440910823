use smithers::prelude::*;

pub fn example() -> Workflow<u32> {
    workflow! {
        for n in 0..3 { {n} }
    }
}

fn main() {}
