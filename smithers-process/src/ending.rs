//! How a process that ran came to its end.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::limits::MAX_LINE_BYTES;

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
    /// A [`Stop`](crate::Stop) was requested.
    Stopped,
    /// The reader called [`Lines::end`](crate::Lines::end) while it was running.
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
