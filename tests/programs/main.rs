//! Whole programs, run as users run them: the examples, and the workflows in `workflows/`.

mod branches;
mod budgets;
mod changed_files;
mod crashes;
mod detaching;
mod endings;
mod faults;
mod fix_tests;
mod format;
mod going_back;
mod landing;
mod loop_examples;
mod notifying;
mod output;
mod processes;
mod program;
mod pull_request;
mod real_projects;
mod relocation;
mod remembering;
mod resuming;
mod secrets;
mod terminal;
mod tickets;
