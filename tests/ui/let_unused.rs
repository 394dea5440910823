#![deny(unused_variables)]

use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        let answer = <Task run={async || Ok(42)} />;
    }
}

fn main() {}
