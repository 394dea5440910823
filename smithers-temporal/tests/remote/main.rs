//! `<Remote>` with the real Temporal server, and workers that are processes with folders of their own.

mod agents;
mod cluster;
mod faults;
mod files;
#[allow(dead_code)]
#[path = "../../../tests/programs/program.rs"]
mod program;
mod programs;
