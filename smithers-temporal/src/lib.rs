//! Runs a Smithers workflow's agent and command steps on other machines, through Temporal.
//!
//! Wrap the steps in [`Remote`], and start `smithers-worker`, or your own [`Worker`], wherever they
//! should run.
//!
//! Temporal places each attempt and notices when its worker is gone. It carries only names and
//! recent progress: files, prompts and results travel through a git remote.

// The macros name the crate as users know it.
extern crate smithers_core as smithers;

mod engine;
pub mod limits;
mod message;
mod retry;
mod server;
mod transport;
mod worker;

pub use self::engine::Remote;
pub use self::worker::{Worker, WorkerFlags};

#[cfg(doctest)]
#[doc = include_str!("../../docs/remote.md")]
struct Manual;
