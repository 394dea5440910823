//! One try at a step's work: a row of `db.tasks()`, with its transcript and its spend.

use std::sync::Arc;

use smithers_db::{Entry, Seq, TaskStatus, Usage};

use super::Step;
use super::budget::{self, Budget};
use crate::schedule::Node;
use crate::{Event, Halt};

/// A running attempt. Dropping it without [`end`](Self::end) marks it as failed.
pub struct Attempt {
    node: Arc<Node>,
    id: Seq,
    path: Arc<str>,
    usage: Option<Usage>,
    budgets: Vec<Arc<Budget>>,
    /// `None` once it has succeeded.
    error: Option<String>,
}

impl Step {
    /// Begins an attempt of this `kind`, such as `"command"`. It returns once that is on disk.
    pub async fn attempt(&self, kind: &str) -> Result<Attempt, Halt> {
        self.begin(kind, self.name(), None).await
    }

    /// Begins an attempt that calls an agent, and so counts against budgets.
    ///
    /// Its task has the step's name, or else `model`.
    pub async fn agent_attempt(&self, kind: &str, model: Option<&str>) -> Result<Attempt, Halt> {
        self.begin(kind, self.name().or_else(|| model.map(Into::into)), Some(Usage::default()))
            .await
    }

    async fn begin(
        &self,
        kind: &str,
        name: Option<Arc<str>>,
        usage: Option<Usage>,
    ) -> Result<Attempt, Halt> {
        let (node, kind) = (Arc::clone(&self.node), Arc::<str>::from(kind));
        let budgets = budget::around(&node);
        budgets.iter().for_each(|budget| budget.check(usage.is_some()));
        if usage.is_some() {
            budget::check_default_cap(&node, &budgets);
        }
        node.interrupter().check()?;
        budgets.iter().for_each(|budget| budget.attempt_started(usage.as_ref()));
        let (id, path) = node.session.start_task(&node, Arc::clone(&kind), name, usage, None);
        node.session.run.emit(|| Event::StepStarted { task: id, path: Arc::clone(&path), kind });
        let attempt = Attempt { node, id, path, usage, budgets, error: Some(String::new()) };
        self.sync().await?;
        self.node.interrupter().check()?;
        Ok(attempt)
    }
}

impl Attempt {
    /// The id of its task.
    pub fn id(&self) -> Seq {
        self.id
    }

    /// Adds to the transcript. It waits only if the disk has fallen behind.
    pub async fn log(&self, entry: Entry) -> Result<(), Halt> {
        let (session, task) = (&self.node.session, self.id);
        let entry = self.node.secrets().redacted(entry);
        let path = || Arc::clone(&self.path);
        session.run.emit(|| Event::StepProgress { task, path: path(), entry: entry.clone() });
        session.add_entry(task, entry);
        session.keep_up().await
    }

    /// Says what this attempt has spent in all so far. A budget that this reaches stops the run.
    ///
    /// The usage's estimate is stored at once, and counts only when the attempt ends or is killed.
    pub fn spend(&mut self, usage: Usage) {
        let before = self.usage.replace(usage);
        if before == self.usage {
            return;
        }
        self.node.session.set_usage(self.id, usage);
        let before = before.map(without_estimate);
        let usage = without_estimate(usage);
        if before != Some(usage) {
            self.node.session.run.emit(|| Event::StepSpent { task: self.id, usage });
            self.budgets.iter().for_each(|budget| budget.spent(before.as_ref(), &usage));
        }
    }

    /// Ends the attempt as `result` says, and passes that on.
    pub fn end<T>(mut self, result: Result<T, Halt>) -> Result<T, Halt> {
        match &result {
            Ok(_) => self.error = None,
            Err(Halt::Failed(failure)) => self.error = Some(failure.message().to_owned()),
            Err(_) => {}
        }
        result
    }

    /// Ends the attempt as failed, for a step that will try again.
    pub fn fail(mut self, why: impl Into<String>) {
        self.error = Some(why.into());
    }
}

fn without_estimate(usage: Usage) -> Usage {
    Usage { estimated_usd: None, ..usage }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let (session, task) = (&self.node.session, self.id);
        let error =
            self.error.take().map(|why| if why.is_empty() { "interrupted".into() } else { why });
        let error = self.node.secrets().redacted(error);
        let status = if error.is_some() { TaskStatus::Failed } else { TaskStatus::Completed };
        for budget in &self.budgets {
            if let Some(usage) = self.usage.filter(|usage| usage.estimated_usd.is_some()) {
                budget.spent(Some(&without_estimate(usage)), &usage);
            }
            budget.attempt_ended();
        }
        if let Some(duration_ms) = session.end_task(task, status, error.clone()) {
            let (path, usage) = (Arc::clone(&self.path), self.usage);
            session.run.emit(|| Event::StepEnded { task, path, duration_ms, usage, error });
        }
    }
}
