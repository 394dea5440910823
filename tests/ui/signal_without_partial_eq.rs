use smithers::prelude::*;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Plan;

pub fn example() {
    create_signal(Plan);
}

fn main() {}
