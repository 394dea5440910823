//! Why a process could not be run.

use std::io;
use std::path::PathBuf;

use crate::limits::KILL_WAIT;

/// A process could not be run. One that ran and failed has an [`Ending`](crate::Ending) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProcessError {
    /// The program does not exist.
    #[error("`{0}` was not found; install it, or check its spelling and PATH")]
    NotFound(String),
    /// The working directory does not exist.
    #[error("`{}` is not a directory; create it or correct `dir`", .0.display())]
    NoDirectory(PathBuf),
    /// The program could not be ended.
    #[error("a process of `{0}` outlived SIGKILL by {KILL_WAIT:?}; end it by hand before going on")]
    Survived(String),
    /// Its [`Confinement`](crate::Confinement) cannot be enforced, for this reason.
    #[error("{0}")]
    Sandbox(String),
    /// The operating system refused.
    #[error("could not run `{program}`: {cause}")]
    Io {
        /// The program.
        program: String,
        /// The refusal.
        cause: io::Error,
    },
}

impl ProcessError {
    pub(crate) fn io(program: &str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { program: program.to_owned(), cause }
    }
}
