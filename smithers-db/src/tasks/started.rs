//! Starting and ending a task, through the engine if one is running and directly if not.

use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};

use super::table;
use crate::sqlite::{Connection, Scope};
use crate::{Batch, Db, Error, Live, Result, Seq, TOP, TaskId, TaskRow, TaskStatus, now};

pub(super) type Written = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

/// A task whose start has been queued.
pub(super) struct Started {
    db: Db,
    /// The engine that it belongs to. If that has gone, a later one must not hear of the task.
    live: Option<Weak<dyn Live>>,
    /// Set by the writer. An end that is queued before then still finds it.
    id: Arc<OnceLock<TaskId>>,
}

impl Started {
    pub fn new(db: &Db, component_type: &str, name: Option<&str>) -> (Self, Written) {
        let started = Self::on(db);
        if let Some(live) = started.live.as_ref().and_then(Weak::upgrade) {
            started.id.get_or_init(|| live.start_task(component_type, name));
            return (started, live.written());
        }
        let (component_type, component_name) = (component_type.into(), name.map(Arc::from));
        let cell = Arc::clone(&started.id);
        let written = db.write(move |connection, scope, id| {
            cell.get_or_init(|| TaskId::new(id));
            let task = TaskRow {
                id,
                node: TOP,
                path: "".into(),
                iteration: 0,
                component_type,
                component_name,
                status: TaskStatus::Running,
                started_at: now(),
                ended: None,
                usage: None,
                error: None,
            };
            save(connection, scope, task)
        });
        (started, Box::pin(written))
    }

    pub fn earlier(db: &Db, id: TaskId) -> Self {
        Self { id: Arc::new(id.into()), ..Self::on(db) }
    }

    fn on(db: &Db) -> Self {
        Self { db: db.clone(), live: db.live().as_ref().map(Arc::downgrade), id: Arc::default() }
    }

    /// The task's id, once its start is written. Before that, one that no task has.
    pub fn id(&self) -> TaskId {
        id_in(&self.id)
    }

    /// Queues the task's end at once.
    pub fn end(self, status: TaskStatus) -> Written {
        let (id, Self { db, live, id: cell }) = (self.id(), self);
        let Some(live) = live else {
            let execution = Arc::clone(&db.execution);
            return Box::pin(db.write(move |connection, scope, seq| {
                let task = running(find(connection, scope, &execution, id_in(&cell))?)?;
                save(connection, scope, TaskRow { status, ended: Some((seq, now())), ..task })
            }));
        };
        match live.upgrade() {
            Some(live) if live.end_task(id, status) => live.written(),
            _ => Box::pin(async move {
                running(db.tasks().row(id).await?)?;
                Err(Error::Refused(format!(
                    "task {id} belongs to a step, or to a run that is over, or is already ending; \
                     end only tasks that this run started, and each only once"
                )))
            }),
        }
    }
}

/// Fails its task when dropped, unless the task was taken out.
pub(super) struct FailOnDrop(pub Option<Started>);

impl Drop for FailOnDrop {
    fn drop(&mut self) {
        if let Some(started) = self.0.take() {
            drop(started.end(TaskStatus::Failed));
        }
    }
}

pub(super) fn find(
    connection: &mut Connection,
    scope: Scope,
    execution: &str,
    id: TaskId,
) -> Result<TaskRow> {
    let task = table::load(connection, scope, id.seq(), id.seq())?.pop();
    task.ok_or_else(|| Error::UnknownTask { execution: execution.into(), id })
}

fn id_in(cell: &OnceLock<TaskId>) -> TaskId {
    cell.get().copied().unwrap_or(TaskId::new(Seq::default()))
}

fn running(task: TaskRow) -> Result<TaskRow> {
    match task.status {
        TaskStatus::Running => Ok(task),
        status => Err(Error::TaskEnded { id: TaskId::new(task.id), status }),
    }
}

fn save(connection: &mut Connection, scope: Scope, task: TaskRow) -> Result<()> {
    Batch { tasks: vec![task], ..Batch::default() }.write(connection, scope, None)
}
