//! State, history, tasks and the journal of Smithers workflows, in SQLite.
//!
//! [`Db`] is the way in, and needs no workflow engine:
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> smithers_db::Result<()> {
//! let db = smithers_db::Db::in_memory().await?;
//! let state = db.state();
//! state.set("phase", "research").await?;
//! state.set_with_trigger("phase", "review", "agent_completed").await?;
//!
//! let history = state.history("phase").await?;
//! state.replay_to(history[1].id).await?;
//! assert_eq!(state.get::<String>("phase").await?.as_deref(), Some("research"));
//! # Ok(())
//! # }
//! ```
//!
//! An engine takes an execution over with [`Db::attach`], and writes through its [`Journal`].

mod db;
pub mod display;
mod error;
mod executions;
mod inbox;
pub mod inspect;
mod journal;
pub mod json;
mod locate;
mod lock;
mod page;
mod reports;
mod sqlite;
mod state;
mod step_path;
mod tasks;
mod time;
mod waiting;

pub use jiff::Timestamp;

pub use db::Db;
pub use error::{Error, Result};
pub use executions::{Execution, Executions, Launch, Status, new_execution_id};
pub use inbox::{Inbox, Message, Receipt};
pub use journal::{
    Attached, Batch, CAUGHT_FAILURES, Ending, Journal, Live, Millis, NodeEnd, NodeKind, NodeRow,
    Seq, TOP, TaskRow, TranscriptRow,
};
pub use locate::{git_dir_of, locate};
pub use lock::{branch_record, lock_within, stable_hash};
pub use page::Page;
pub use reports::{NewReport, Report, Severity, Vcs};
pub use state::{
    Change, Edit, Ledger, Op, Past, Segment, Snapshot, Stamp, State, Transition, TransitionRow,
};
pub use step_path::{Label, LabelKind, PathSegment, StepPath};
pub use tasks::{Entry, Spend, Task, TaskId, TaskStatus, Tasks, TranscriptEntry, Usage};
pub use time::now;
pub use waiting::{Question, Waiting};
