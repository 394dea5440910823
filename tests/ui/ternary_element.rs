use smithers::prelude::*;

pub fn example() -> Workflow {
    let done = create_signal(false);
    workflow! {
        {done.get() ? <Stop /> : <Fail />}
    }
}

fn main() {}
