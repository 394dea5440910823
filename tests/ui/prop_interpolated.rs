use smithers::prelude::*;

pub fn example(ticket: u32) -> Workflow {
    workflow! {
        <Fail reason=r"{ticket} is meant" />
        <Fail reason="{ticket} never landed" />
    }
}

fn main() {}
