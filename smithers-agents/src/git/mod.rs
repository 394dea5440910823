//! Worktrees, commits and the merge queue.

mod command;
mod fingerprint;
mod tree;

pub use self::fingerprint::fingerprint;
