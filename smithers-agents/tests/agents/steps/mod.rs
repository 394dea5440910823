//! The steps, in whole workflows.

mod answers;
mod command;
mod conformance;
mod cost_cap;
mod estimates;
mod executor;
mod failures;
mod prompts;
mod real;
mod resume;
mod secrets;
mod set_up;
mod settings;
mod spend;
mod steering;

use std::sync::Arc;

use parking_lot::Mutex;
use smithers_agents::agent::Entry;
use smithers_agents::{AgentFailure, Agents, Env, ScriptedAgent};
use smithers_core::{Event, Outcome, RunError, Runner, Workflow};
use smithers_db::{Db, Page};
use smithers_testkit::{Sandbox, Variables};
use tokio::sync::Notify;

/// One execution in one sandbox, over any number of runs.
struct Trial {
    sandbox: Sandbox,
    db: Db,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Trial {
    async fn new() -> Self {
        let db = Db::in_memory().await.unwrap();
        Self { sandbox: Sandbox::new(), db, events: Arc::default() }
    }

    /// Puts a shell script in place of Claude Code, and gives the environment that finds it.
    fn fake_claude(&self, script: &str) -> Env {
        self.sandbox.fake("claude", &format!("{}{script}", crate::fake_cli::PRELUDE));
        only(self.sandbox.env())
    }

    fn with(&self, agents: Agents) -> Runner {
        let events = Arc::clone(&self.events);
        let runner = agents.dir(self.sandbox.dir()).runner().db(self.db.clone());
        runner.observe(move |event| events.lock().push(event.clone()))
    }

    fn runner(&self) -> Runner {
        self.with(Agents::new())
    }

    fn scripted(&self, script: &ScriptedAgent) -> Runner {
        self.with(Agents::new().scripted(script.clone()))
    }

    fn notices(&self, words: &str) -> usize {
        let says =
            |event: &&Event| matches!(event, Event::Notice { text, .. } if text.contains(words));
        self.events.lock().iter().filter(says).count()
    }

    /// The reason and the deadline of each wait.
    fn waits(&self) -> Vec<(String, i64)> {
        let wait = |event: &Event| match event {
            Event::WaitStarted { waiting, .. } => Some((waiting.reason.clone(), waiting.until?)),
            _ => None,
        };
        self.events.lock().iter().filter_map(wait).collect()
    }

    async fn transcript(&self, task: usize) -> Vec<Entry> {
        let id = self.db.tasks().list().await.unwrap()[task].id;
        let entries = self.db.tasks().transcript(id, Page::ALL).await.unwrap();
        entries.into_iter().map(|it| it.entry).collect()
    }
}

fn only(variables: Variables) -> Env {
    Env::cleared().then(&variables.into_iter().collect())
}

/// Kills the run at the first event that `at` accepts. Says whether there was one.
async fn crash(
    runner: Runner,
    workflow: Workflow,
    at: impl FnMut(&Event) -> bool + Send + 'static,
) -> bool {
    let (at, reached) = (Mutex::new(at), Arc::new(Notify::new()));
    let notify = Arc::clone(&reached);
    let runner = runner.observe(move |event| {
        if at.lock()(event) {
            notify.notify_one();
        }
    });
    tokio::select! {
        biased;
        () = reached.notified() => true,
        ended = runner.run(workflow) => ended.map(|_| false).unwrap(),
    }
}

/// Accepts the first commit after the `count`th event that `is_one` accepts.
fn commit_after(mut count: usize, is_one: fn(&Event) -> bool) -> impl FnMut(&Event) -> bool {
    move |event| {
        count = count.saturating_sub(is_one(event).into());
        count == 0 && matches!(event, Event::Committed)
    }
}

fn is_spend(event: &Event) -> bool {
    matches!(event, Event::StepSpent { .. })
}

fn is_wait(event: &Event) -> bool {
    matches!(event, Event::WaitStarted { .. })
}

#[track_caller]
fn cause(ended: Result<Outcome, RunError>) -> AgentFailure {
    let error = ended.unwrap_err();
    error.failure().and_then(|failure| failure.cause()).unwrap_or_else(|| panic!("{error}"))
}
