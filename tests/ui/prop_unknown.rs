use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Sleep duration={Duration::ZERO} colour="red" />
    }
}

fn main() {}
