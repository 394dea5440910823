//! The specification, as tests: each states one rule, and asserts the log of what ran.

mod borrowing;
mod compile_errors;
mod effects;
mod graph_model;
mod isolation;
mod layers;
#[allow(dead_code)]
#[path = "../engine/log.rs"]
mod log;
mod macros;
mod orchestration;
mod ralph;
mod script;
mod signals;
mod state;
mod stores;
mod tasks;
mod threads;
