use smithers::prelude::*;

pub fn example() -> Workflow {
    let jobs = vec![(1, vec![2.5_f64])];
    workflow! {
        for (job, needs) in &jobs key job after needs { println!("{job}"); }
    }
}

fn main() {}
