use smithers::prelude::*;

#[derive(Clone, Store)]
pub struct Progress {
    phase: String,
    rounds: u32,
}

fn main() {}
