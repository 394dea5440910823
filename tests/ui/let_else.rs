use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        let Some(n) = Some(1) else { <Fail /> };
    }
}

fn main() {}
