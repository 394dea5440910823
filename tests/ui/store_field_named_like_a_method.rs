use smithers::prelude::*;

#[derive(Clone, PartialEq, Store)]
pub struct Progress {
    update: String,
}

fn main() {}
