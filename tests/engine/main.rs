//! The engine through its public API: what runs, in what order, and what a resume runs again.

mod caught;
mod costs;
mod edits;
mod execution;
mod log;
mod loop_ends;
mod ralph;
mod resume;
mod scheduling;
mod simulation;
mod syntax;
mod values;
mod waiting;
