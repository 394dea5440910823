//! A workflow's life in the execution that its session is attached to: it resumes or starts, runs,
//! and has its end recorded.

use std::any::Any;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use smithers_db::engine::Live;
use smithers_db::{Launch, Status};

use super::outcome::Outcome;
use super::restart::{restart_notice, restart_refusal};
use crate::event::{Event, Resumed};
use crate::failure::Halt;
use crate::interrupt::Interruption;
use crate::journal::{EarlierWork, MemoryOptions, Start, StateWriter, facts, summary};
use crate::reactive::use_context;
use crate::schedule::{Node, NodeFuture, Run};
use crate::state::{LiveRun, adopt_signals_above, write_keys};
use crate::step::{NoteRouter, StartHook, Step};
use crate::step::{StopCondition, budget};

/// How often the inbox is read. This decides only how soon an operator is heard.
const INBOX_INTERVAL: Duration = Duration::from_millis(100);

/// What the runner was told about the execution, whoever comes to name that.
#[derive(Default)]
pub(super) struct ExecutionOptions {
    pub launch: Option<Launch>,
    pub memory: MemoryOptions,
    pub limits: Vec<StopCondition>,
    pub contexts: Vec<Arc<dyn Any + Send + Sync>>,
}

/// Runs `workflow` as the execution's root. `provider` is the node that named the execution, if any.
pub(super) async fn execute(
    run: &Arc<Run>,
    options: &Arc<ExecutionOptions>,
    start: Start,
    provider: Option<&Arc<Node>>,
    workflow: NodeFuture<'_>,
) -> Result<Value, Halt> {
    let session = &run.session;
    let live: Arc<dyn Live> = Arc::new(LiveRun(Arc::clone(run)));
    session.journal()?.set_live(Arc::downgrade(&live));
    announce(run, &start);

    let (record, open_waits, restart) = match start.work {
        EarlierWork::None => (None, Vec::new(), None),
        EarlierWork::Open { root, waits } => (Some(*root), waits, None),
        EarlierWork::Unresumable(restart) => (None, Vec::new(), Some(restart)),
    };
    if let Some(text) = restart.as_ref().and_then(|restart| restart_refusal(run, restart)) {
        let refusal = Err(run.settings.interrupter.raise(Interruption::Refused(text)));
        return finish(run, None, start.previous, refusal).await;
    }

    let has_ended = record.as_ref().is_some_and(|root| !root.is_open());
    let root = Node::open_root(run, provider, record);
    if provider.is_none() {
        root.scope.provide(options.clone());
        for value in &options.contexts {
            root.scope.provide(Arc::clone(value));
        }
        run.spawn(Box::pin(watch_inbox(Arc::clone(run))));
    }
    if run.settings.more_iterations > 0 {
        root.remember(facts::granted_iterations(root.generation), &run.settings.more_iterations);
    }
    if let Some(restart) = &restart {
        root.notice(restart_notice(restart), true);
    }
    let note_router = Arc::new(NoteRouter::new(Arc::clone(&root)));
    session.inbox.open(open_waits, operators_writer(run), note_router);

    let workflow = match provider.map(|provider| adopt_signals_above(&root, provider)) {
        Some(Err(halt)) => Box::pin(ready(Err(halt))),
        Some(Ok(())) | None => workflow,
    };
    let workflow = budget::within(options.limits.clone(), after_start_hook(workflow));
    let result = if has_ended { Ok(Value::Null) } else { Arc::clone(&root).drive(workflow).await };
    // A provider below has taken the session to its own execution, and finished that.
    if !root.is_recorded() {
        return result;
    }
    finish(run, Some(&root), start.previous, result).await
}

fn after_start_hook(workflow: NodeFuture<'_>) -> NodeFuture<'_> {
    Box::pin(async {
        if let Some(StartHook(hook)) = use_context() {
            hook(Step { node: Node::current() }).await?;
        }
        workflow.await
    })
}

fn announce(run: &Run, start: &Start) {
    let totals = run.session.totals();
    let resumed = match (&start.work, start.previous) {
        (EarlierWork::None, _) | (_, None) => None,
        (_, Some(status)) => Some(Resumed {
            status,
            steps: totals.steps,
            iterations: totals.iterations,
            spend: totals.spend,
        }),
    };
    let execution = run.session.execution().db.execution_id().to_owned();
    run.emit(|| Event::Started { execution, resumed });
}

async fn watch_inbox(run: Arc<Run>) {
    loop {
        tokio::time::sleep(INBOX_INTERVAL).await;
        run.session.inbox.read().await;
    }
}

fn operators_writer(run: &Arc<Run>) -> StateWriter {
    let run = Arc::clone(run);
    Arc::new(move |key, value| {
        let written = write_keys(&run, vec![(key, Some(value))], Some("operator"), false);
        written.map_err(|error| error.to_string())
    })
}

/// Commits how the run ended, and passes that on.
async fn finish(
    run: &Run,
    root: Option<&Arc<Node>>,
    previous: Option<Status>,
    result: Result<Value, Halt>,
) -> Result<Value, Halt> {
    let session = &run.session;
    // Whoever left a note before this resume is no longer waiting to hear what became of it.
    if result.is_ok() && root.is_some_and(|root| root.is_resumed) {
        session.inbox.refuse_notes().await;
    }
    session.inbox.close();
    session.tasks.abandon(session.tasks.running_ids());
    if let Some(root) = root {
        for text in summary::standing_notices(session).unwrap_or_default() {
            root.notice(text, true);
        }
    }

    let outcome = Outcome::of(run, result.as_ref().err());
    if let Some(root) = root
        && outcome.status().is_final()
    {
        session.remember(facts::CLOSED, &root.id);
    }
    // A refusal leaves the execution as it found it.
    let status = previous.filter(|_| outcome.is_refused()).unwrap_or(outcome.status());
    session.queue.finish(status, outcome.reason()).await;
    match session.queue.failure() {
        Some(error) => Err(session.fault(&error)),
        None => result,
    }
}
