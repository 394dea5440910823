use smithers::prelude::*;

pub fn example() -> Workflow {
    workflow! {
        let goal = "the parser";
        println!("{goal}");
    }
}

fn main() {}
