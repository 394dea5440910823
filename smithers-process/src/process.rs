//! The description of a process to run.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Env;
use crate::command::SHELL;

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
    /// Which of the [withheld variables](crate::Secrets::withheld_variables) it inherits all the
    /// same.
    pub credentials: Vec<String>,
    /// Written to standard input, which is then closed.
    pub stdin: String,
    /// Whether standard input stays open after `stdin`, which must not be empty, for
    /// [`Lines::send`](crate::Lines::send).
    pub keeps_stdin: bool,
    /// How long it may run.
    pub timeout: Option<Duration>,
    /// How long it may print nothing. Standard error counts only where it is merged with standard
    /// output.
    pub idle_timeout: Option<Duration>,
    /// Whether descendants that left the process group are ended after a normal exit too.
    pub end_daemons: bool,
    /// Whether ending it early begins with SIGINT, for a program that has something to report when
    /// it is interrupted. It then has [`INTERRUPT_GRACE`](crate::limits::INTERRUPT_GRACE) to exit,
    /// and what it prints can still be read. The [`Ending`](crate::Ending) stays the reason for
    /// which it was ended.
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
        Self::new(SHELL, ["-c", "--", line])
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
