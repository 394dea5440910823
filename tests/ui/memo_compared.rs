use smithers::prelude::*;

pub fn example() -> Workflow {
    let left = create_memo(|| 1);
    workflow! {
        if left > 0 { <Stop /> }
    }
}

fn main() {}
