use smithers::prelude::*;

pub fn example() -> Workflow {
    let phase = create_signal("start");
    workflow! {
        if phase == "done" { <Stop /> }
    }
}

fn main() {}
