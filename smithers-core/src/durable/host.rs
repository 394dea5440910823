//! A workflow's life in one execution: take it over, resume or start, run, and record the end.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;
use smithers_db::{Attached, Db, Error, Journal, Live, NodeKind, Status};

use super::inbox::Mailbox;
use super::pump::Pump;
use super::resume::{self, Start};
use super::session::Books;
use super::{Session, live};
use crate::event::Resumed;
use crate::interrupt::Interruption;
use crate::outcome::Verdict;
use crate::run::{Provided, Run};
use crate::schedule::{Node, Opening};
use crate::step::budget;
use crate::{Event, Halt, Outcome, Running, facts};

/// Runs `workflow` as the root of `db`'s execution. `provider` is the node that asked, if any.
pub(crate) async fn host(
    run: &Arc<Run>,
    db: Option<Db>,
    provider: Option<&Arc<Node>>,
    workflow: Running<'_>,
) -> (Outcome, Result<Value, Halt>) {
    let started = Instant::now();
    let mut outcome = Outcome {
        verdict: Verdict::Completed,
        execution_id: db.as_ref().map_or("default", Db::execution_id).to_owned(),
        iterations: 0,
        steps: 0,
        caught: 0,
        loops: Vec::new(),
        spend: Default::default(),
        duration: Default::default(),
    };
    let result = match take_over(run, db).await {
        Ok(taken) => taken.run(provider, workflow, &mut outcome).await,
        Err(error) => {
            let reason = match error.downcast_ref() {
                Some(Error::Busy { .. } | Error::ChildrenAlive { .. }) => {
                    Interruption::Refused(error.to_string())
                }
                _ => Interruption::Fault(error.to_string()),
            };
            outcome.verdict = Verdict::Interrupted(reason.clone());
            Err(run.settings.interrupter.raise(reason))
        }
    };
    outcome.duration = started.elapsed();
    (outcome, result)
}

struct Taken {
    session: Arc<Session>,
    journal: Arc<Journal>,
    previous: Option<Status>,
    start: Start,
}

async fn take_over(run: &Arc<Run>, db: Option<Db>) -> anyhow::Result<Taken> {
    let is_resumable = db.is_some();
    let db = match db {
        Some(db) => db,
        None => Db::in_memory().await?,
    };
    let attached = db.attach(run.settings.launch.as_ref()).await?;
    let mut start = resume::load(&attached).await?;
    let Attached { journal, ledger, clock, previous, last_active, iteration, .. } = attached;
    let journal = Arc::new(journal);
    let mut books = Books {
        clock,
        ledger,
        signals: std::mem::take(&mut start.signals),
        facts: std::mem::take(&mut start.facts),
        mailbox: Mailbox::expecting(&start.open_waits),
        spend: start.spend,
        steps: start.steps,
        iterations: start.iterations,
        iteration: if start.root.is_some() { iteration } else { 0 },
        ..Books::default()
    };
    if let Some(since) = start.since {
        books.caught = journal.count_caught(since).await?;
    }
    books.next.batch.nodes = std::mem::take(&mut start.reopened);
    let session = Arc::new(Session {
        run: Arc::clone(run),
        db,
        runtime: tokio::runtime::Handle::current(),
        journal: Arc::downgrade(&journal),
        past: std::mem::take(&mut start.past),
        past_signals: std::mem::take(&mut start.past_signals),
        is_resumable,
        since: start.since.unwrap_or(clock + 1),
        last_active,
        root: OnceLock::new(),
        pump: Default::default(),
        books: Mutex::new(books),
    });
    Ok(Taken { session, journal, previous, start })
}

impl Taken {
    async fn run(
        self,
        provider: Option<&Arc<Node>>,
        workflow: Running<'_>,
        outcome: &mut Outcome,
    ) -> Result<Value, Halt> {
        let Self { session, journal, previous, start } = self;
        let run = &session.run;
        let live: Arc<dyn Live> = Arc::new(live::Routed(Arc::clone(&session)));
        journal.set_live(Arc::downgrade(&live));
        let mut pump = Pump::new(Arc::clone(&session), journal);
        if provider.is_some() {
            *run.provided.lock() = Some(Provided::Running(Arc::downgrade(&session)));
        }

        let resumed = start.since.zip(previous).map(|(_, status)| Resumed {
            status,
            steps: start.steps,
            iterations: start.iterations,
            spend: start.spend,
        });
        run.emit(|| Event::Started { execution: outcome.execution_id.clone(), resumed });
        if let Some(text) =
            start.restart.as_ref().and_then(|restart| restart.refusal(&run.settings))
        {
            let refusal = Interruption::Refused(text);
            outcome.verdict = Verdict::Interrupted(refusal.clone());
            let halt = run.settings.interrupter.raise(refusal);
            let status = previous.unwrap_or(Status::Interrupted);
            return finish(&session, pump, status, outcome).await.and(Err(halt));
        }
        let ended = start.root.as_ref().is_some_and(|root| root.row.end.is_some());
        let root = open_root(&session, provider, start);
        session.spawn(Box::pin(Arc::clone(&session).watch_inbox()));
        let adopted = provider.map_or(Ok(()), |provider| root.adopt_signals_above(provider));
        let workflow = match adopted {
            Ok(()) => workflow,
            Err(halt) => Box::pin(std::future::ready(Err(halt))),
        };
        let workflow = budget::within(run.settings.limits.clone(), workflow);
        let result =
            if ended { Ok(Value::Null) } else { pump.run(Arc::clone(&root).drive(workflow)).await };

        let standing_notices = session.standing_notices().unwrap_or_default();
        outcome.loops = session.loop_ends().unwrap_or_default();
        let interruption =
            run.settings.secrets.redacted(run.settings.interrupter.reason().cloned());
        outcome.verdict = Verdict::new(result.as_ref().err(), interruption);
        session.abandon_all_tasks();
        for text in standing_notices {
            root.notice(text, true);
        }
        let status = previous.filter(|_| outcome.is_refused()).unwrap_or(outcome.status());
        if outcome.status().is_final() {
            session.remember(facts::CLOSED, &root.id);
        }
        finish(&session, pump, status, outcome).await.and(result)
    }
}

/// Commits how the run ended, and gives `outcome` its totals.
async fn finish(
    session: &Session,
    pump: Pump,
    status: Status,
    outcome: &mut Outcome,
) -> Result<(), Halt> {
    let finished = pump.finish(status, outcome.reason()).await;
    let books = session.books();
    outcome.iterations = books.iterations;
    outcome.steps = books.steps;
    outcome.spend = books.spend;
    outcome.caught = books.caught;
    drop(books);
    finished.map_err(|error| {
        outcome.verdict = Verdict::Interrupted(Interruption::Fault(error.to_string()));
        session.fault(&error)
    })
}

fn open_root(session: &Arc<Session>, provider: Option<&Arc<Node>>, start: Start) -> Arc<Node> {
    let settings = &session.run.settings;
    let mut opening = Opening::new(NodeKind::Root, "", start.root);
    (opening.detail, opening.iteration) = (Some(session.since.to_string().into()), Some(0));
    let root = Node::open(session, provider, opening);
    _ = session.root.set(Arc::downgrade(&root) as Weak<Node>);
    if provider.is_none() {
        settings.contexts.iter().for_each(|value| root.scope.provide(Arc::clone(value)));
    }
    if settings.more_iterations > 0 {
        root.remember(facts::granted_iterations(root.reopened), &settings.more_iterations);
    }
    if let Some(restart) = start.restart {
        root.notice(restart.notice(), true);
    }
    root
}

impl Session {
    /// What the loops that last exhausted the execution have been given.
    pub fn granted_iterations(&self) -> Result<u32, Halt> {
        let Some(root) = self.root() else { return Ok(0) };
        Ok(root.recall(facts::granted_iterations(root.reopened))?.unwrap_or(0))
    }
}
