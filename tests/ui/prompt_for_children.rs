use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        <Try>"Fix the tests."</Try>
    }
}

fn main() {}
