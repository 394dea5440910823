//! Supervision of one child process, for commands, agents and git. Unix only.
//!
//! The child runs in a process group of its own, with no controlling terminal, under a watchdog that was started before
//! it. However the run ends (an exit, a timeout, a [`Stop`], a dropped future, or the death of this process, even by
//! SIGKILL), what is left of the group gets SIGTERM and, after [`TERM_GRACE`](crate::limits::TERM_GRACE), SIGKILL. Calls
//! return only when it is gone.
//!
//! A process waits to start while others use the file descriptors that it needs. Its timeouts count from its start.
//!
//! Agent CLIs run their tools in other sessions. On Linux those are found by a variable that they inherit, and ended
//! with the group. A daemon that a process leaves behind *when it exits by itself* is spared, unless
//! [`Process::end_daemons`] is set.
//!
//! ```
//! use smithers_process::{Process, Supervision};
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let run = Process::shell("echo out; echo err >&2; exit 3").capture(&Supervision::default()).await?;
//! assert_eq!((run.output.as_str(), run.ending.code()), ("out\nerr\n", Some(3)));
//! # Ok(()) }
//! ```

mod capture;
mod command;
mod env;
mod group;
mod leftovers;
pub mod limits;
mod lines;
mod pipe;
mod running;
mod secrets;
mod slots;
mod stop;
mod supervisor;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub use self::capture::{Capture, Captured};
pub use self::env::Env;
pub use self::lines::{Exit, Lines, Splitter};
pub use self::secrets::Secrets;
pub use self::stop::Stop;
use crate::limits::{KILL_WAIT, MAX_LINE_BYTES};

/// What to run. Start from [`Process::new`] or [`Process::shell`] and set the other fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Process {
    /// A name to look up on the `PATH` of `env`, or a path, which may be relative to `dir`.
    pub program: String,
    /// The arguments, which no shell sees.
    pub args: Vec<String>,
    /// The working directory, if not this process's.
    pub dir: Option<PathBuf>,
    /// Changes to the environment.
    pub env: Env,
    /// Which of [`Secrets::withheld_variables`] it inherits all the same.
    pub credentials: Vec<String>,
    /// Written to standard input, which is then closed.
    pub stdin: String,
    /// How long it may run.
    pub timeout: Option<Duration>,
    /// How long it may print nothing. Standard error counts only where it is merged with standard output.
    pub idle_timeout: Option<Duration>,
    /// Whether descendants that left the process group are ended after a normal exit too.
    pub end_daemons: bool,
    /// Whether ending it early begins with SIGINT, for a program that has something to report when it is interrupted.
    /// It then has [`INTERRUPT_GRACE`](crate::limits::INTERRUPT_GRACE) to exit, and what it prints can still be read.
    /// The [`Ending`] stays the reason for which it was ended.
    pub interrupt_first: bool,
}

impl Process {
    /// Runs `program` with `args`.
    pub fn new(
        program: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Runs a line of `sh`.
    pub fn shell(line: &str) -> Self {
        Self::new(group::SHELL, ["-c", "--", line])
    }

    /// Sets the working directory.
    #[must_use]
    pub fn with_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { dir: Some(dir.into()), ..self }
    }

    /// Sets the changes to the environment.
    #[must_use]
    pub fn with_env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// Sets what is written to standard input.
    #[must_use]
    pub fn with_stdin(self, stdin: impl Into<String>) -> Self {
        Self { stdin: stdin.into(), ..self }
    }

    /// Sets how long it may run.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

/// What the machine that runs a process brings to it. Unlike a [`Process`], this is never serialised.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Supervision {
    /// Ends the process early.
    pub stop: Stop,
    /// A locked file. The watchdog holds a duplicate until the process is gone, so whoever takes the lock after a
    /// crash knows that nothing is still running. Release it by dropping: [`File::unlock`] would unlock every duplicate.
    ///
    /// The running processes are listed in it, so open it to read and write, and not to append. On Linux, any that an
    /// earlier program listed there and left running are ended before a new one starts.
    pub lock: Option<Arc<File>>,
    /// What to redact and to withhold. The default is [`Secrets::from_env`].
    pub secrets: Secrets,
}

impl Default for Supervision {
    fn default() -> Self {
        Self::new(Secrets::from_env())
    }
}

impl Supervision {
    /// Keeps these secrets. It has no lock, and a [`Stop`] of its own.
    pub fn new(secrets: Secrets) -> Self {
        Self { stop: Stop::default(), lock: None, secrets }
    }

    /// Sets what ends the process early.
    #[must_use]
    pub fn with_stop(self, stop: Stop) -> Self {
        Self { stop, ..self }
    }

    /// Sets the [`lock`](Self::lock).
    #[must_use]
    pub fn with_lock(self, lock: Arc<File>) -> Self {
        Self { lock: Some(lock), ..self }
    }

    /// Ends the processes that an earlier holder of the [`lock`](Self::lock) left running. Every start does this first.
    #[doc(hidden)]
    pub async fn end_leftovers(&self) -> io::Result<()> {
        match &self.lock {
            Some(lock) => leftovers::end_leftovers(lock).await,
            None => Ok(()),
        }
    }
}

/// Why a process ended. It displays as the rest of a sentence that begins with the program's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It exited with this code.
    Exited(i32),
    /// Something else killed it with this signal.
    Signalled(i32),
    /// It ran for its whole timeout.
    TimedOut(Duration),
    /// It printed nothing for its idle timeout.
    Idle(Duration),
    /// A [`Stop`] was requested.
    Stopped,
    /// The reader called [`Lines::end`] while it was running.
    #[serde(rename = "dismissed")]
    Terminated,
    /// It printed a line of more than [`MAX_LINE_BYTES`].
    LineTooLong,
}

impl Ending {
    /// Whether it exited with code 0.
    pub fn success(self) -> bool {
        self == Self::Exited(0)
    }

    /// The exit code, if it exited by itself.
    pub fn code(self) -> Option<i32> {
        if let Self::Exited(code) = self { Some(code) } else { None }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Signalled(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut(limit) => {
                write!(f, "was still running after {limit:?}; raise `timeout` if it needs longer")
            }
            Self::Idle(limit) => {
                write!(f, "printed nothing for {limit:?}; raise `idle_timeout` if it needs longer")
            }
            Self::Stopped | Self::Terminated => write!(f, "was stopped"),
            Self::LineTooLong => {
                write!(f, "printed a line longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)
            }
        }
    }
}

/// A process could not be run. One that ran and failed has an [`Ending`] instead.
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
    fn io(program: &str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { program: program.to_owned(), cause }
    }
}
