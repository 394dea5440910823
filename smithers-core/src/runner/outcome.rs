//! How a run ended.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use smithers_db::{Spend, Status};

use super::provider::ProvidedExecution;
use crate::failure::{Failure, Halt};
use crate::interrupt::Interruption;
use crate::journal::{LoopEnd, summary};
use crate::schedule::Run;

/// How a run ended, and what its execution has done in all, earlier processes included.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    verdict: Verdict,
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

impl Outcome {
    /// The outcome of a run whose workflow has ended, with `halt` if it gave no value.
    pub(super) fn of(run: &Run, halt: Option<&Halt>) -> Self {
        let session = &run.session;
        let loops = summary::loop_ends(session).unwrap_or_default();
        // Nothing that came after a failed commit is on disk, whatever else has happened.
        let interruption = match session.queue.failure() {
            Some(error) => Some(Interruption::Fault(error.to_string())),
            None => run.settings.interrupter.reason().cloned(),
        };
        let execution_id = match run.local::<ProvidedExecution>().0.get() {
            Some(id) => id.clone(),
            None => session.execution().db.execution_id().to_owned(),
        };
        let totals = session.totals();
        Self {
            verdict: Verdict::new(halt, run.settings.secrets.redacted(interruption)),
            execution_id,
            iterations: totals.iterations,
            steps: totals.steps,
            caught: totals.caught,
            loops,
            spend: totals.spend,
            duration: Duration::ZERO,
        }
    }

    pub(super) fn never_started(execution_id: String, why: Interruption) -> Self {
        Self {
            verdict: Verdict::Interrupted(why),
            execution_id,
            iterations: 0,
            steps: 0,
            caught: 0,
            loops: Vec::new(),
            spend: Spend::default(),
            duration: Duration::ZERO,
        }
    }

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

    pub(super) fn into_result(self) -> Result<Outcome, RunError> {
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
enum Verdict {
    Completed,
    Failed(Failure),
    Interrupted(Interruption),
}

impl Verdict {
    fn new(halt: Option<&Halt>, interruption: Option<Interruption>) -> Self {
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
