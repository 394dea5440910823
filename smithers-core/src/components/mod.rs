//! The built-in components that need no process and no agent.

mod exits;
mod lists;
mod orchestration;
mod people;
mod ralph;
mod recovery;
mod task;
mod waits;

pub use self::exits::{Break, Continue, Fail, Stop};
pub use self::lists::{Parallel, Phase, Sequence};
pub use self::orchestration::Orchestration;
pub use self::people::{Approval, Decision, Human};
pub use self::ralph::{Ralph, RalphHandle, use_ralph};
pub use self::recovery::{Try, Using};
pub use self::task::Task;
pub use self::waits::{Sleep, Wait};
