use smithers::prelude::*;

pub fn example(check: Option<String>) -> Workflow {
    workflow! {
        <Ralph>
            <Command run={check.unwrap_or_default()} />
        </Ralph>
    }
}

fn main() {}
