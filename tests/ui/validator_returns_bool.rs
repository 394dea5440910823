use smithers::prelude::*;

fn is_short(plan: &str) -> bool {
    plan.len() < 100
}

pub fn example() -> Workflow {
    workflow! {
        <Claude validate={is_short}>"Plan."</Claude>
    }
}

fn main() {}
