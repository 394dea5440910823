use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Sleep duration={Duration::ZERO}><Stop /></Sleep>
    }
}

fn main() {}
