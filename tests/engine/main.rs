//! The engine through its public API: what runs, in what order, and what a resume runs again.

mod caught;
mod costs;
mod edit_simulation;
mod edited_regions;
mod edits;
mod ending;
mod execution;
mod facts;
mod graphs;
mod items;
mod log;
mod loop_ends;
mod once;
mod ralph;
mod remembered;
mod resume;
mod running_time;
mod scheduling;
mod signals;
mod simulation;
mod syntax;
mod values;
mod waiting;
