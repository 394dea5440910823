use smithers::prelude::*;

pub fn example() -> Workflow<u32> {
    workflow! {
        println!("done");
    }
}

fn main() {}
