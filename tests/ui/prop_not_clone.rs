use smithers::prelude::*;

struct Lock;

#[component]
fn Hold(lock: Lock) -> Workflow {
    let Lock = lock;
    workflow! {}
}

pub fn example() -> Workflow {
    let lock = Lock;
    workflow! {
        <Hold lock={lock} />
    }
}

fn main() {}
