//! Where one attempt of an agent or a command runs.
//!
//! Steps decide what to run, and record it. An [`Executor`] runs it: [`Local`], unless a component
//! above has called [`provide_executor`]. The module is public for `smithers-temporal` only, and
//! may change.

mod redacting;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smithers_core::engine::Step;
use smithers_core::{Failure, Halt, provide_context, use_context};

use self::redacting::Redacting;
pub(crate) use self::redacting::notice_redaction;
use crate::Agent;
use crate::agent::{Account, BoxFuture, Entry, Event, EventSink, Outcome, Request, Settings};
use crate::process::{Captured, Confinement, Process, ProcessError, Supervision};

/// Names one attempt within its database. An attempt whose outcome was recorded never shares it
/// with a later one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AttemptId {
    /// The execution.
    pub execution: String,
    /// The step, as [`Step::id`].
    pub node: i64,
    /// From 1.
    pub number: u32,
}

impl AttemptId {
    pub(crate) fn new(step: &Step, number: u32) -> Self {
        Self { execution: step.execution_id().to_owned(), node: step.id(), number }
    }
}

/// What every attempt comes with.
#[non_exhaustive]
pub struct Job<'a> {
    /// Its identity, which is on disk.
    pub id: AttemptId,
    /// Its step, for notices and for facts that a resume needs.
    pub step: &'a Step,
    /// Whether work that was cut short may only run again when the user says so.
    pub once: bool,
    /// The stop signal, and the secrets to redact from events and outcomes.
    pub supervision: &'a Supervision,
    /// Where its progress goes.
    pub events: &'a mut dyn EventSink,
}

/// Runs attempts. Once the job's stop is requested, it ends the attempt and still gives its
/// outcome.
pub trait Executor: Send + Sync + 'static {
    /// Runs one attempt of `agent`, which another machine would know by [`Agent::name`].
    fn run_agent<'a>(
        &'a self,
        agent: &'a dyn Agent,
        request: &'a Request,
        job: Job<'a>,
    ) -> BoxFuture<'a, Outcome>;

    /// Runs a command, sending its output as [`Entry::Output`]. An error says why it could not be
    /// run, and is a fault of set-up. Call [`Step::outcome_unknown`] first if the command may have
    /// started all the same.
    fn run_command<'a>(
        &'a self,
        process: &'a Process,
        job: Job<'a>,
    ) -> BoxFuture<'a, Result<Captured, String>>;

    /// Whether attempts go on when the engine dies.
    ///
    /// If so, a resume asks for the same attempt again, under the same [`AttemptId`], so that it
    /// can be attached to. If not, an agent's conversation is continued in a new attempt.
    fn outlives_engine(&self) -> bool {
        false
    }

    /// Whether its attempts keep to the [`Supervision::confinement`] of their jobs.
    fn can_confine(&self) -> bool {
        false
    }

    /// The account that an attempt here would bill.
    fn account(&self, agent: &dyn Agent, settings: &Settings) -> Account {
        agent.account(settings)
    }
}

/// Runs attempts on this machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Local;

impl Executor for Local {
    fn run_agent<'a>(
        &'a self,
        agent: &'a dyn Agent,
        request: &'a Request,
        job: Job<'a>,
    ) -> BoxFuture<'a, Outcome> {
        agent.run(request, job.supervision, job.events)
    }

    fn run_command<'a>(
        &'a self,
        process: &'a Process,
        job: Job<'a>,
    ) -> BoxFuture<'a, Result<Captured, String>> {
        Box::pin(async move {
            let captured = capture(process, job.supervision, job.events).await;
            if let Err(ProcessError::Survived(_)) = captured {
                job.step.outcome_unknown();
            }
            captured.map_err(|error| error.to_string())
        })
    }

    fn can_confine(&self) -> bool {
        true
    }
}

/// Runs a command on this machine, as [`Executor::run_command`] describes.
pub async fn capture_command(
    process: &Process,
    supervision: &Supervision,
    events: &mut dyn EventSink,
) -> Result<Captured, String> {
    capture(process, supervision, events).await.map_err(|error| error.to_string())
}

async fn capture(
    process: &Process,
    supervision: &Supervision,
    events: &mut dyn EventSink,
) -> Result<Captured, ProcessError> {
    let mut capture = process.clone().start_capture(supervision)?;
    let mut sent = 0;
    while let Some(text) = capture.next_lines().await {
        sent += text.len();
        events.send(Event::Entry(Entry::Output { text })).await;
    }
    let captured = capture.finish().await?;
    if let Some(rest) = captured.output.get(sent..).filter(|rest| !rest.is_empty()) {
        events.send(Event::Entry(Entry::Output { text: rest.to_owned() })).await;
    }
    Ok(captured)
}

/// Runs the attempts of every agent and command in this component and below through `executor`.
#[track_caller]
pub fn provide_executor(executor: Arc<dyn Executor>) {
    provide_context(executor);
}

/// The executor of the calling step. It fails if that would run the step outside its sandbox.
pub(crate) fn use_executor() -> Result<Arc<dyn Executor>, Halt> {
    let executor = use_context::<Arc<dyn Executor>>().unwrap_or_else(|| Arc::new(Local));
    if use_context::<Confinement>().is_some() && !executor.can_confine() {
        let message = "a `<Sandbox>` cannot confine a step that runs on a remote worker; run the \
                       step on this machine, or move it out of the sandbox";
        return Err(Halt::Failed(Failure::new(message).into_setup_fault()));
    }
    Ok(Arc::new(Redacting(executor)))
}
