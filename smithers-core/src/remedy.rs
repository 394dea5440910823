//! What a user can do about a run that cannot go on.

use std::fmt;

/// Something that a message advises. The engine does not know how its user would ask for it: a
/// launcher words it as a flag, and by default it is worded as a call of the library.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Remedy<'a> {
    /// Start a new execution.
    Fresh,
    /// Fork the execution just before the step at this path.
    From(&'a str),
    /// Run the `once` step at this path again.
    Retry(&'a str),
    /// Count the `once` step at this path as done.
    Skip(&'a str),
    /// Start from the top.
    Restart,
    /// Resume although an item has changed, or signals may have moved.
    AcceptChanges,
    /// Start without what earlier executions left in remembered signals.
    Forget,
    /// Raise the limit of an exhausted loop.
    MoreIterations,
    /// Raise the limit on agent calls.
    MaxCalls,
}

impl fmt::Display for Remedy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fresh => write!(f, "another execution id"),
            Self::From(path) => write!(f, "`Executions::fork` at `{path}`"),
            Self::Retry(path) => write!(f, "`Runner::retry({path:?})`"),
            Self::Skip(path) => write!(f, "`Runner::skip({path:?})`"),
            Self::Restart => write!(f, "`Runner::restart(true)`"),
            Self::AcceptChanges => write!(f, "`Runner::accept_changes(true)`"),
            Self::Forget => write!(f, "`Runner::forget(true)`"),
            Self::MoreIterations => write!(f, "`Runner::more_iterations`"),
            Self::MaxCalls => write!(f, "`StopCondition::AgentCalls`"),
        }
    }
}

/// Puts remedies in the words of whatever started the run.
#[derive(Clone, Copy)]
pub(crate) struct Wording(pub fn(Remedy<'_>) -> String);

impl Default for Wording {
    fn default() -> Self {
        Self(|remedy| remedy.to_string())
    }
}
