//! How a run ended.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smithers_db::{Spend, Status};

use crate::interrupt::Interruption;
use crate::{Failure, Halt};

/// How a run ended, and what its execution has done in all, earlier processes included.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    pub(crate) verdict: Verdict,
    /// The execution's id.
    pub execution_id: String,
    /// Iterations begun, in all loops.
    pub iterations: u64,
    /// Steps and tasks completed.
    pub steps: u64,
    /// Failures that a `<Try>` caught.
    pub caught: u64,
    /// Why each loop that is in no other loop ended. One that a failure ended is not listed.
    pub loops: Vec<LoopEnd>,
    /// Tokens, cost and agent calls.
    pub spend: Spend,
    /// How long this process ran it.
    pub duration: Duration,
}

/// Why a `<Ralph>` ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoopEnd {
    /// The loop.
    pub path: String,
    /// Completes "the loop …", as in `hit its limit of 5 iterations`.
    pub reason: String,
}

impl Outcome {
    /// `completed`, `stopped`, `failed`, `exhausted`, `interrupted` or `cancelled`.
    pub fn status(&self) -> Status {
        match &self.verdict {
            Verdict::Completed => Status::Completed,
            Verdict::Failed(failure) if failure.is_limit() => Status::Exhausted,
            Verdict::Failed(_) => Status::Failed,
            Verdict::Interrupted(interruption) => match interruption {
                Interruption::Stop(_) => Status::Stopped,
                Interruption::Budget(_) => Status::Exhausted,
                Interruption::Signal(_) => Status::Interrupted,
                Interruption::Cancelled => Status::Cancelled,
                Interruption::Refused(_) | Interruption::Fault(_) => Status::Failed,
            },
        }
    }

    /// Why it did not simply complete.
    pub fn reason(&self) -> Option<String> {
        match &self.verdict {
            Verdict::Completed => None,
            Verdict::Failed(failure) => Some(failure.to_string()),
            Verdict::Interrupted(interruption) => Some(interruption.to_string()),
        }
    }

    /// The failure or loop limit that nothing caught.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.verdict {
            Verdict::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    /// Whether the execution could not be taken up: it has an owner, or an edit does not fit.
    pub fn is_refused(&self) -> bool {
        matches!(self.verdict, Verdict::Interrupted(Interruption::Refused(_)))
    }

    /// 0 for success, 1 failed, 2 refused, 3 exhausted, 4 cancelled, or 128 plus a signal.
    pub fn exit_code(&self) -> u8 {
        match (&self.verdict, self.status()) {
            (Verdict::Interrupted(Interruption::Signal(signal)), _) => signal.saturating_add(128),
            (Verdict::Interrupted(Interruption::Refused(_)), _) => 2,
            (_, Status::Completed | Status::Stopped) => 0,
            (_, Status::Exhausted) => 3,
            (_, Status::Cancelled) => 4,
            _ => 1,
        }
    }

    pub(crate) fn into_result(self) -> Result<Outcome, RunError> {
        if self.exit_code() == 0 { Ok(self) } else { Err(RunError(Box::new(self))) }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.status())?;
        self.reason().map_or(Ok(()), |reason| write!(f, ": {reason}"))
    }
}

/// The [`Outcome`] of a run that neither completed nor reached a `<Stop>`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct RunError(Box<Outcome>);

impl Deref for RunError {
    type Target = Outcome;

    fn deref(&self) -> &Outcome {
        &self.0
    }
}

impl From<RunError> for Outcome {
    fn from(error: RunError) -> Self {
        *error.0
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    Completed,
    Failed(Failure),
    Interrupted(Interruption),
}

impl Verdict {
    pub fn new(halt: Option<&Halt>, interruption: Option<Interruption>) -> Self {
        match (halt, interruption) {
            (_, Some(grave @ (Interruption::Fault(_) | Interruption::Refused(_)))) => {
                Self::Interrupted(grave)
            }
            (Some(Halt::Failed(failure)), _) => Self::Failed(failure.clone()),
            (_, Some(stop @ Interruption::Stop(_))) => Self::Interrupted(stop),
            // A budget or a signal that came too late to stop anything.
            (None, _) => Self::Completed,
            (Some(_), Some(interruption)) => Self::Interrupted(interruption),
            (Some(_), None) => {
                Self::Failed(Failure::new("a step gave up as if interrupted, but the run was not"))
            }
        }
    }
}
