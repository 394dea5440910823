//! Running a workflow: taking its execution over, committing what it writes, and telling how it ended.

mod commit_loop;
mod execution;
mod outcome;
mod provider;
mod restart;

use std::sync::Arc;
use std::time::Instant;

use smithers_db::{Db, Error, Launch, Millis};

use self::commit_loop::CommitLoop;
use self::execution::{ExecutionOptions, execute};
pub use self::outcome::{Outcome, RunError};
pub use self::provider::SmithersProvider;
use crate::clock::Clock;
use crate::event::Event;
use crate::interrupt::{Interrupter, Interruption};
use crate::journal::{Session, load};
use crate::remedy::{Remedy, Wording};
use crate::schedule::{Flow, Run, Settings};
use crate::secrets::RunSecrets;
use crate::state::note_build;
use crate::step::StopCondition;

/// Runs a workflow to its end, in memory unless it has a `<SmithersProvider>`.
///
/// It is `Ok` only if the workflow completed or reached a `<Stop>`.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # #[tokio::main]
/// # async fn main() -> anyhow::Result<()> {
/// let rounds = create_signal(0);
/// let outcome = smithers::run(workflow! {
///     <Ralph until={|| rounds.get() == 3}>
///         <Task run={async || {}} on_finished={|()| rounds.update(|n| *n += 1)} />
///     </Ralph>
/// })
/// .await?;
/// assert_eq!(outcome.iterations, 3);
/// # Ok(())
/// # }
/// ```
pub async fn run(workflow: Flow<'_>) -> Result<Outcome, RunError> {
    Runner::new().run(workflow).await
}

/// [`run`] with settings.
#[derive(Default)]
#[must_use]
pub struct Runner {
    db: Option<Db>,
    options: ExecutionOptions,
    settings: Settings,
    clock: Clock,
    wording: Wording,
}

impl Runner {
    /// In memory, with no limits but the workflow's own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Records the run in this handle's execution, and resumes that if it is unfinished.
    pub fn db(mut self, db: Db) -> Self {
        self.db = Some(db);
        self
    }

    /// Stores how the process was started, so that an operator can resume it.
    pub fn launch(mut self, launch: Launch) -> Self {
        self.options.launch = Some(launch);
        self
    }

    /// Adds a budget for the whole execution, as an `<Orchestration>` around it would.
    pub fn limit(mut self, condition: StopCondition) -> Self {
        self.options.limits.push(condition);
        self
    }

    /// Makes `value` available to [`use_context`](crate::use_context) everywhere.
    pub fn provide<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.options.contexts.push(Arc::new(value));
        self
    }

    /// Calls `observer` with each event. The run waits for it, so it should be quick.
    pub fn observe(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.settings.observers.push(Box::new(observer));
        self
    }

    /// Gives each loop that exhausted the execution this many more iterations.
    pub fn more_iterations(mut self, count: u32) -> Self {
        self.settings.more_iterations = count;
        self
    }

    /// Lets a `once` step that a resume asks about run again. `step` is its name or its path.
    pub fn retry(mut self, step: impl Into<String>) -> Self {
        self.settings.retry.push(step.into());
        self
    }

    /// Counts a `once` step that failed or was cut short as done, and calls none of its callbacks.
    /// `step` is its name or its path.
    pub fn skip(mut self, step: impl Into<String>) -> Self {
        self.settings.skip.push(step.into());
        self
    }

    /// Agrees to start from the top if the execution cannot go on where it was, which repeats its
    /// finished steps. One that can go on does.
    pub fn restart(mut self, agreed: bool) -> Self {
        self.settings.restart = agreed;
        self
    }

    /// Resumes although an edit may have reordered or renamed signals, or a started `for` item has
    /// another value. Signals keep the values of their places, and items those of their keys.
    pub fn accept_changes(mut self, accepted: bool) -> Self {
        self.settings.accept_changes = accepted;
        self
    }

    /// Drops what earlier executions left in [remembered](crate::create_remembered) signals. An
    /// execution that has created one already keeps its own value.
    pub fn forget(mut self, forgets: bool) -> Self {
        self.options.memory.forgets = forgets;
        self
    }

    /// Says that a script plays the agents, so that the run remembers apart from real ones.
    #[doc(hidden)]
    pub fn scripted(mut self, is_scripted: bool) -> Self {
        self.options.memory.is_scripted = is_scripted;
        self
    }

    /// A handle that stops this run from outside.
    pub fn interrupter(&self) -> Interrupter {
        self.settings.interrupter.clone()
    }

    /// Takes the time from `now`, in milliseconds since the Unix epoch, in place of the system's
    /// clock. Deadlines and the times of steps go by it, so a test can let hours pass between two
    /// runs. It must return at once. The history of state keeps the system's time.
    pub fn clock(mut self, now: impl Fn() -> Millis + Send + Sync + 'static) -> Self {
        self.clock = Clock::new(now);
        self
    }

    /// Says how messages name what the user can do, for a program that has flags of its own.
    pub fn word_remedies(mut self, word: fn(Remedy<'_>) -> String) -> Self {
        self.wording = Wording(word);
        self
    }

    /// A handle on the secrets that this run redacts.
    pub fn secrets(&self) -> RunSecrets {
        self.settings.secrets.clone()
    }

    /// Runs the workflow. Dropping the future is as safe as killing the process.
    pub async fn run(self, workflow: Flow<'_>) -> Result<Outcome, RunError> {
        let Self { db, options, settings, clock, wording } = self;
        let began = Instant::now();
        note_build();
        let execution_id = db.as_ref().map_or("default", Db::execution_id).to_owned();
        let mut outcome = match load(db, options.launch.as_ref(), options.memory).await {
            Err(error) => {
                settings.interrupter.raise(not_loaded(&error));
                Outcome::never_started(execution_id, not_loaded(&error))
            }
            Ok((loaded, start)) => {
                let session = Session::new(loaded, clock, settings.interrupter.clone(), wording);
                let run = Arc::new(Run::new(session, settings));
                let options = Arc::new(options);
                let execution = execute(&run, &options, start, None, workflow.0);
                let result = CommitLoop::new(Arc::clone(&run)).run(execution).await;
                Outcome::of(&run, result.as_ref().err())
            }
        };
        outcome.duration = began.elapsed();
        outcome.into_result()
    }
}

/// Why a run ends whose execution could not be taken over.
fn not_loaded(error: &anyhow::Error) -> Interruption {
    match error.downcast_ref() {
        Some(Error::Busy { .. } | Error::ChildrenAlive { .. }) => {
            Interruption::Refused(error.to_string())
        }
        _ => Interruption::Fault(error.to_string()),
    }
}
