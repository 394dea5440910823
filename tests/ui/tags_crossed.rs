use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Ralph><Sequence><Stop /></Ralph></Sequence>
    }
}

fn main() {}
