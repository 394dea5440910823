use smithers::prelude::*;

pub fn example() -> Workflow {
    let done = create_signal(false);
    workflow! {
        <Ralph until={done.get()}></Ralph>
    }
}

fn main() {}
