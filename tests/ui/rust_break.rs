use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        for n in 0..3 {
            if n == 1 { break; }
        }
    }
}

fn main() {}
