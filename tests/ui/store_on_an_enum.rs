use smithers::prelude::*;

#[derive(Clone, PartialEq, Store)]
pub enum Stage {
    Research,
}

fn main() {}
