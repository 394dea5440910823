use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Slep duration={Duration::ZERO} />
    }
}

fn main() {}
