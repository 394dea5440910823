//! The engine through its public API: what runs, in what order, and what a resume runs again.

mod log;
mod syntax;
mod values;
