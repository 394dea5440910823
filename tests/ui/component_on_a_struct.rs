use smithers::prelude::*;

#[component]
struct Review;

fn main() {}
