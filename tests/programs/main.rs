//! Whole programs, run as users run them: the examples, and the workflows in `workflows/`.

#[allow(dead_code)]
mod program;
mod tickets;
