use smithers::prelude::*;

pub fn example() -> Workflow {
    let jobs = vec![(1, vec![2])];
    workflow! {
        <Claude>for (job, needs) in &jobs key job after needs { "{job}" }</Claude>
    }
}

fn main() {}
