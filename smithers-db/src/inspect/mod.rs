//! An execution as an operator sees it. Every list here is bounded, however long the run.

mod agent_steps;
mod attempts;
mod history;
mod items;
mod lineage;
mod log;
mod notices;
mod outline;
mod progress;
mod rows;
mod search;
mod setbacks;
mod step;
mod timeline;
mod waits;

use std::fmt;

use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;

pub use attempts::{Attempt, AttemptFilter, Call};
pub use history::Writer;
pub use items::{Delivery, Item, ItemList, UNSTARTED_ITEMS, UnstartedItem, UnstartedItems};
pub use lineage::Ancestor;
pub use log::{Log, LogEntry};
pub use notices::{LoopEnd, Notice, Notices};
pub use outline::{OutlineLimits, OutlineNode};
pub use progress::{OpenLoop, Progress, RunningAttempt};
pub use search::{Hit, Place, Search};
pub use setbacks::{Incident, Setback};
pub use step::{Exchange, StepDetail};
pub use timeline::{Delay, Resume, TimelinePage};
pub use waits::OpenWait;

use crate::journal::caught;
use crate::sqlite::{Connection, ExecutionNo, args};
use crate::time::timestamp;
use crate::{Db, Error, Execution, Executions, Millis, Result, Seq, Spend, Status};

/// An execution's totals at one moment, and the way to its details.
#[derive(Clone, Debug)]
pub struct Inspection {
    /// A handle on the execution.
    pub db: Db,
    /// Its record.
    pub execution: Execution,
    /// When its last owner last wrote anything.
    pub last_active: Timestamp,
    /// The steps and tasks that have completed.
    pub steps: u64,
    /// The failures that a `<Try>` has caught.
    pub caught: u64,
    /// The iteration of its newest task or iteration node, or 0.
    pub iteration: u32,
    /// What it has spent.
    pub spend: Spend,
    /// Whether its agents' answers came from a script.
    pub is_scripted: bool,
    /// What it waits for, or will once it is resumed, oldest first.
    pub waits: Vec<OpenWait>,
}

/// Where a node or an attempt stands, given what has become of its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DisplayStatus {
    /// It is at work.
    Running,
    /// It waits for a time or for a person.
    Waiting,
    /// It succeeded.
    Completed,
    /// It failed.
    Failed,
    /// The run ended before it did.
    Interrupted,
    /// It finished, but a command that was allowed to fail did not exit with 0.
    Nonzero,
    /// It finished, but an approval was denied.
    Denied,
    /// It finished, but a failure in it was caught.
    Caught,
    /// A note from the user ended the attempt, and the next one went on from it.
    Steered,
}

impl fmt::Display for DisplayStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Executions {
    /// Reads the totals of `execution`. This never blocks its run.
    pub async fn inspect(&self, execution: Execution) -> Result<Inspection> {
        let db = self.db.with_execution(&execution.id);
        let handle = db.clone();
        let inspect = move |connection: &mut Connection, number: ExecutionNo| {
            let totals = connection.row(
                concat!(
                    "SELECT active_at, completed_tasks, iteration, (",
                    caught::select_count!(),
                    ") FROM smithers_executions WHERE number = ?3"
                ),
                args![number.first_slot(), number.last_slot(), number.0],
            )?;
            let (active_at, steps, iteration, caught): (Option<Millis>, _, _, _) =
                totals.ok_or(Error::UnknownExecution { execution: execution.id.clone() })?;
            let waits = if execution.status.is_final() {
                Vec::new()
            } else {
                waits::open(connection, number)?
            };
            let spend = attempts::spend(connection, number)?;
            let last_active = active_at.map_or(execution.started_at, timestamp);
            let is_scripted = spend.calls > 0 && notices::is_scripted(connection, number)?;
            Ok(Inspection {
                db,
                execution,
                last_active,
                steps,
                caught,
                iteration,
                spend,
                is_scripted,
                waits,
            })
        };
        handle.read(inspect).await
    }

    /// The same for each of `executions`, in less time than one after another takes.
    pub async fn inspect_all(&self, executions: Vec<Execution>) -> Result<Vec<Inspection>> {
        try_join_all(executions.into_iter().map(|execution| self.inspect(execution))).await
    }
}

impl Inspection {
    /// Whether a living process owns the execution.
    pub fn is_live(&self) -> bool {
        self.execution.status == Status::Running
    }

    /// When the work that is still open was cut short. `None` while it goes on.
    pub fn halted_at(&self) -> Option<Timestamp> {
        (!self.is_live()).then_some(self.last_active)
    }

    /// How the unfinished work of `node` stands.
    fn status_of_open(&self, node: Seq) -> DisplayStatus {
        match self.waits.iter().find(|wait| wait.step == node) {
            Some(wait) if self.is_live() || wait.waiting.question.is_some() => {
                DisplayStatus::Waiting
            }
            _ if self.is_live() => DisplayStatus::Running,
            _ => DisplayStatus::Interrupted,
        }
    }
}
