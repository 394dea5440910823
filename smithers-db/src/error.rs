//! Everything that can go wrong, each with its next step.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Seq, TaskId, TaskStatus, json};

/// The result of a database call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a database call failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// [`Db::open_existing`](crate::Db::open_existing) found nothing to open.
    #[error("there is no Smithers database at {path}; run a workflow first, or give another path")]
    Missing { path: PathBuf },

    /// The path holds something else, which was left untouched.
    #[error("{path} is not a SQLite database; give another path, or move it away")]
    NotADatabase { path: PathBuf },

    /// A newer release wrote the database, which was left untouched.
    #[error(
        "{path} has format {found}, from a newer Smithers; this release reads up to format \
         {supported}, so upgrade it"
    )]
    NewerFormat { path: PathBuf, found: i64, supported: i64 },

    /// The file is no longer the one that was opened.
    #[error(
        "the database {path} was deleted or replaced while in use, so nothing more can be \
         recorded; keep it where other programs do not clean up"
    )]
    Replaced { path: PathBuf },

    /// There is no room to write. What was committed before is intact.
    #[error("cannot write to {path}: the disk is full; free some space and try again")]
    DiskFull { path: PathBuf },

    /// SQLite or the operating system failed.
    #[error("cannot use {path}: {cause}")]
    Storage { path: PathBuf, cause: String },

    /// A row holds something that this crate never writes.
    #[error("the database holds a damaged {what}; restore it from a backup, or start a new one")]
    Damaged { what: String },

    /// The execution already has an owner.
    #[error("execution {execution:?} is already running in process {pid}; wait for it, or stop it")]
    Busy { execution: String, pid: u32 },

    /// Processes that the last owner started are still alive.
    #[error(
        "processes from the last run of execution {execution:?} still hold {lock} after \
         {seconds} s; end them and try again"
    )]
    ChildrenAlive { execution: String, lock: PathBuf, seconds: u64 },

    /// A write from outside was refused because the execution is running.
    #[error(
        "execution {execution:?} is running in process {pid}, which alone may write to it; send \
         the change to its inbox, or wait until it ends"
    )]
    Owned { execution: String, pid: u32 },

    /// Going on would count on files that are gone.
    #[error(
        "file changes of execution {execution:?} were taken back, so it cannot go on where it was; \
         return to them with `smithers undo {execution} --return {undo}`, or start a new execution"
    )]
    Undone { execution: String, undo: Seq },

    /// No execution with this id has run.
    #[error("there is no execution {execution:?} in this database")]
    UnknownExecution { execution: String },

    /// The id for a fork is taken.
    #[error("execution {execution:?} already exists; choose another id")]
    ExecutionExists { execution: String },

    /// No transition has this id.
    #[error("execution {execution:?} has no transition {id}; take an id from its history")]
    UnknownTransition { execution: String, id: Seq },

    /// No task has this id.
    #[error("execution {execution:?} has no task {id}; use the id that `start` returned")]
    UnknownTask { execution: String, id: TaskId },

    /// A task can end only once.
    #[error("task {id} has already {status}; a task ends only once")]
    TaskEnded { id: TaskId, status: TaskStatus },

    /// No inbox message has this id.
    #[error("execution {execution:?} has no message {id}; use the id that `send` returned")]
    UnknownMessage { execution: String, id: i64 },

    /// The stored value does not fit the type that was asked for.
    #[error(
        "state key {key:?} does not hold a `{expected}`: {cause}; use the type that it was \
         written with, or give new fields `#[serde(default)]`"
    )]
    WrongType { key: String, expected: &'static str, cause: String },

    /// The value would not come back as it was.
    #[error("cannot store state key {key:?}: {cause}")]
    Unstorable { key: String, cause: json::Error },

    /// The history that was asked for would not fit in memory.
    #[error(
        "the values in this history exceed {limit_mib} MiB; read it in smaller parts with \
         `history_page`"
    )]
    HistoryTooLarge { limit_mib: usize },

    /// The running workflow refused the call, or it names no one step.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(crate) fn io(path: &Path, error: &io::Error) -> Self {
        let path = path.to_owned();
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull { path },
            _ => Self::Storage { path, cause: error.to_string() },
        }
    }

    pub(crate) fn damaged(what: impl Into<String>) -> Self {
        Self::Damaged { what: what.into() }
    }
}
