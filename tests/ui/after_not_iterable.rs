use smithers::prelude::*;

pub fn example() -> Workflow {
    let jobs = vec![(1, vec![2_u32])];
    workflow! {
        for (job, needs) in &jobs key job after needs.len() { println!("{job}"); }
    }
}

fn main() {}
