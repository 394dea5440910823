//! The built-in components that need no process and no agent.

mod exits;
mod lists;
mod orchestration;
mod people;
mod provider;
mod ralph;
mod ralph_handle;
mod recovery;
mod task;
mod waits;

pub use exits::{Break, Continue, Fail, Stop};
pub use lists::{Parallel, Phase, Sequence};
pub use orchestration::Orchestration;
pub use people::{Approval, Decision, Human};
pub use provider::{SmithersProvider, use_db};
pub use ralph::{Fingerprint, Ralph, note_break};
pub use ralph_handle::{RalphHandle, use_ralph};
pub use recovery::{Try, Using};
pub use task::Task;
pub use waits::{Sleep, Wait};

pub(crate) use ralph::iterations_begun;
