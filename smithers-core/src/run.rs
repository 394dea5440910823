//! Running a workflow.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use smithers_db::{Db, Launch};

use crate::durable::{self, Session};
use crate::reactive::Scope;
use crate::secrets::RunSecrets;
use crate::{Event, Flow, Interrupter, Outcome, RunError, StopCondition};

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
    settings: Settings,
}

type Observer = Box<dyn Fn(&Event) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Settings {
    pub launch: Option<Launch>,
    pub limits: Vec<StopCondition>,
    pub contexts: Vec<Arc<dyn Any + Send + Sync>>,
    pub more_iterations: u32,
    pub restart: bool,
    pub accept_changes: bool,
    pub retry: Vec<String>,
    pub skip: Vec<String>,
    pub interrupter: Interrupter,
    pub secrets: RunSecrets,
    observers: Vec<Observer>,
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
        self.settings.launch = Some(launch);
        self
    }

    /// Adds a budget for the whole execution, as an `<Orchestration>` around it would.
    pub fn limit(mut self, condition: StopCondition) -> Self {
        self.settings.limits.push(condition);
        self
    }

    /// Makes `value` available to [`use_context`](crate::use_context) everywhere.
    pub fn provide<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.settings.contexts.push(Arc::new(value));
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

    /// Lets a `once` step that was cut short run again. `step` is its name or its path.
    pub fn retry(mut self, step: impl Into<String>) -> Self {
        self.settings.retry.push(step.into());
        self
    }

    /// Counts a `once` step that was cut short as done. `step` is its name or its path.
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

    /// A handle that stops this run from outside.
    pub fn interrupter(&self) -> Interrupter {
        self.settings.interrupter.clone()
    }

    /// A handle on the secrets that this run redacts.
    pub fn secrets(&self) -> RunSecrets {
        self.settings.secrets.clone()
    }

    /// Runs the workflow. Dropping the future is as safe as killing the process.
    pub async fn run(self, workflow: Flow<'_>) -> Result<Outcome, RunError> {
        let run = Arc::new(Run {
            settings: self.settings,
            has_journal: self.db.is_some(),
            callbacks: tokio::sync::Mutex::default(),
            provided: Mutex::default(),
            locals: Scope::default(),
        });
        let outcome = durable::host(&run, self.db, None, workflow.0).await.0;
        match run.provided.lock().take() {
            Some(Provided::Ended(provided)) => Outcome { verdict: outcome.verdict, ..provided },
            _ => outcome,
        }
        .into_result()
    }
}

/// What all the nodes of one run share.
pub(crate) struct Run {
    pub settings: Settings,
    /// Whether the runner named the journal, which leaves none for a provider to name.
    pub has_journal: bool,
    /// Held by the one callback that is running.
    pub callbacks: tokio::sync::Mutex<()>,
    pub provided: Mutex<Option<Provided>>,
    /// See [`Step::run_local`](crate::engine::Step::run_local).
    pub locals: Scope,
}

/// The session of a `<SmithersProvider>`.
pub(crate) enum Provided {
    Running(std::sync::Weak<Session>),
    Ended(Outcome),
}

impl Run {
    pub fn emit(&self, event: impl FnOnce() -> Event) {
        if !self.settings.observers.is_empty() {
            let event = event();
            self.settings.observers.iter().for_each(|observer| observer(&event));
        }
    }
}
