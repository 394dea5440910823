use smithers::prelude::*;

pub fn example(lines: Vec<String>) -> Workflow {
    workflow! {
        <Command run="make" />
        for line in lines.into_iter() {
            <Command run={line} />
        }
        {()}
    }
}

fn main() {}
