use smithers::prelude::*;

#[derive(Clone)]
struct Plan;

pub fn example() {
    create_signal(Plan);
}

fn main() {}
