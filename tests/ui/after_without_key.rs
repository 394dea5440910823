use smithers::prelude::*;

pub fn example() -> Workflow {
    let jobs = vec![(1, vec![2])];
    workflow! {
        for (job, needs) in &jobs after needs { println!("{job}"); }
    }
}

fn main() {}
