use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        let started = std::time::Instant::now();
        println!("{started:?}");
    }
}

fn main() {}
