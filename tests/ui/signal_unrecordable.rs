use smithers::prelude::*;

#[derive(Clone, PartialEq)]
struct Plan;

pub fn example() {
    create_signal(Plan);
}

fn main() {}
