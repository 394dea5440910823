//! Whole programs, run as users run them: the examples, and the workflows in `workflows/`.

mod loop_examples;
#[allow(dead_code)]
mod program;
mod tickets;
