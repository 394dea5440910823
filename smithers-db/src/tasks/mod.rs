//! Units of work: every attempt of a step, and whatever a workflow registers itself.

pub(crate) mod table;
pub(crate) mod transcript;
mod usage;

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use transcript::{Entry, TranscriptEntry};
pub use usage::{Spend, Usage};

use crate::backend::TaskHandle;
use crate::engine::TaskRow;
use crate::sqlite::{Connection, ExecutionNo, args};
use crate::time::timestamp;
use crate::{Db, Error, Page, Result, Seq};

/// Names a task within its execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskId(Seq);

impl TaskId {
    /// The id of the task that started at `seq`.
    pub const fn new(seq: Seq) -> Self {
        Self(seq)
    }

    /// The moment at which the task started.
    pub const fn seq(self) -> Seq {
        self.0
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskStatus {
    /// It has not ended.
    Running,
    /// It succeeded.
    Completed,
    /// It failed, or its process died.
    Failed,
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A unit of work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Task {
    /// Its id.
    pub id: TaskId,
    /// The execution that it belongs to.
    pub execution_id: String,
    /// The innermost loop's iteration, or 0 outside any loop.
    pub iteration: u32,
    /// Such as `claude` or `command`.
    pub component_type: String,
    /// The step's name.
    pub component_name: Option<String>,
    /// Where it stands.
    pub status: TaskStatus,
    /// When it started.
    pub started_at: Timestamp,
    /// When it completed or failed.
    pub completed_at: Option<Timestamp>,
    /// How long it took.
    pub duration_ms: Option<u64>,
    /// Its place in the workflow. Empty outside one.
    pub path: String,
}

impl Task {
    pub(crate) fn new(execution: &str, row: &TaskRow) -> Self {
        let ended_at = row.ended.map(|(_, at)| at);
        Self {
            id: TaskId(row.id),
            execution_id: execution.into(),
            iteration: row.iteration,
            component_type: row.component_type.to_string(),
            component_name: row.component_name.as_deref().map(str::to_owned),
            status: row.status,
            started_at: timestamp(row.started_at),
            completed_at: ended_at.map(timestamp),
            // The wall clock can step backwards.
            duration_ms: ended_at.map(|at| (at - row.started_at).try_into().unwrap_or_default()),
            path: row.path.to_string(),
        }
    }
}

/// An execution's tasks. See [`Db::tasks`].
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> smithers_db::Result<()> {
/// let tasks = smithers_db::Db::in_memory().await?.tasks();
/// let id = tasks.start("review", "security").await?;
/// assert_eq!(tasks.get_running_count(0).await?, 1);
/// tasks.complete(id).await?;
/// assert_eq!(tasks.get_running_count(0).await?, 0);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Tasks {
    pub(crate) db: Db,
}

impl Tasks {
    /// Starts a task. `name` is a `&str` or `None`.
    ///
    /// In a workflow, the task holds its component and its iteration open until it ends.
    pub async fn start<'a>(
        &self,
        component_type: &str,
        name: impl Into<Option<&'a str>>,
    ) -> Result<TaskId> {
        let (task, written) = TaskHandle::start(&self.db, component_type, name.into());
        written.await?;
        Ok(task.id())
    }

    /// Marks a running task as completed.
    pub async fn complete(&self, id: TaskId) -> Result<()> {
        TaskHandle::existing(&self.db, id).end(TaskStatus::Completed).await
    }

    /// Marks a running task as failed. This does not stop a workflow.
    pub async fn fail(&self, id: TaskId) -> Result<()> {
        TaskHandle::existing(&self.db, id).end(TaskStatus::Failed).await
    }

    /// Runs `work` as a task, which fails if `work` gives an error, panics or is dropped.
    pub async fn with_task<'a, T, E, Work>(
        &self,
        component_type: &str,
        name: impl Into<Option<&'a str>>,
        work: impl FnOnce() -> Work,
    ) -> Result<T, E>
    where
        Work: Future<Output = Result<T, E>>,
        E: From<Error>,
    {
        let (task, written) = TaskHandle::start(&self.db, component_type, name.into());
        let mut guard = FailOnDrop(Some(task));
        if let Err(error) = written.await {
            // The task never started, so there is nothing to fail.
            guard.0 = None;
            return Err(error.into());
        }
        let outcome = work().await;
        let status = if outcome.is_ok() { TaskStatus::Completed } else { TaskStatus::Failed };
        let ended = match guard.0.take() {
            Some(task) => task.end(status).await,
            None => Ok(()),
        };
        // The caller's own error says more than a failure to record it.
        let value = outcome?;
        ended?;
        Ok(value)
    }

    /// How many tasks of this iteration are running.
    pub async fn get_running_count(&self, iteration: u32) -> Result<u64> {
        let sql = "SELECT count(*) FROM smithers_tasks INDEXED BY smithers_tasks_running
                   WHERE status = 0 AND slot BETWEEN ? AND ? AND iteration = ?";
        self.count(sql, iteration).await
    }

    /// How many tasks this iteration has.
    pub async fn get_total_count(&self, iteration: u32) -> Result<u64> {
        let sql =
            "SELECT count(*) FROM smithers_tasks WHERE slot BETWEEN ? AND ? AND iteration = ?";
        self.count(sql, iteration).await
    }

    /// The iteration that the workflow is in. Outside a run, that of its newest task or iteration.
    pub async fn get_current_iteration(&self) -> Result<u32> {
        self.db.backend().iteration().await
    }

    /// Every task, oldest first.
    pub async fn list(&self) -> Result<Vec<Task>> {
        let rows = self.db.read(|connection, number| table::load(connection, number, 0, Seq::MAX));
        Ok(rows.await?.iter().map(|row| Task::new(&self.db.execution, row)).collect())
    }

    /// One task.
    pub async fn get(&self, id: TaskId) -> Result<Task> {
        Ok(Task::new(&self.db.execution, &self.row(id).await?))
    }

    /// What a task has spent. `None` unless it called an agent.
    pub async fn usage(&self, id: TaskId) -> Result<Option<Usage>> {
        Ok(self.row(id).await?.usage)
    }

    /// Why a task failed, if that was recorded.
    pub async fn error(&self, id: TaskId) -> Result<Option<String>> {
        Ok(self.row(id).await?.error)
    }

    /// What a task said and did, oldest first.
    pub async fn transcript(&self, id: TaskId, page: Page) -> Result<Vec<TranscriptEntry>> {
        let execution = Arc::clone(&self.db.execution);
        let read = move |connection: &mut Connection, number| {
            table::find(connection, number, &execution, id)?;
            transcript::read(connection, number, id, page)
        };
        self.db.read(read).await
    }

    pub(crate) async fn row(&self, id: TaskId) -> Result<TaskRow> {
        let execution = Arc::clone(&self.db.execution);
        let row =
            self.db.read(move |connection, number| table::find(connection, number, &execution, id));
        row.await
    }

    async fn count(&self, sql: &'static str, iteration: u32) -> Result<u64> {
        let count = move |connection: &mut Connection, number: ExecutionNo| {
            connection.scalar(sql, args![number.first_slot(), number.last_slot(), iteration])
        };
        Ok(self.db.read(count).await?.unwrap_or_default())
    }
}

/// Fails its task when dropped, unless the task was taken out.
struct FailOnDrop(Option<TaskHandle>);

impl Drop for FailOnDrop {
    fn drop(&mut self) {
        if let Some(task) = self.0.take() {
            // The write is queued already, and there is no way to wait for it here.
            drop(task.end(TaskStatus::Failed));
        }
    }
}
