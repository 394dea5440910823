//! The macros of Smithers workflows.
