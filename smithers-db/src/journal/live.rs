//! How handles find the engine that runs their execution in this process.

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;

use crate::{Db, Error, NewReport, Result, Seq, TaskId, TaskStatus};

/// A running engine, as [`Db`] handles see it. See [`Journal::set_live`](super::Journal::set_live).
///
/// A handle calls it from the first poll of each method, on the caller's own task, so the engine
/// can tell which callback a write belongs to.
pub trait Live: Send + Sync {
    /// A key's value.
    fn get(&self, key: &str) -> Option<Value>;
    /// Every key's value.
    fn get_all(&self) -> BTreeMap<String, Value>;
    /// Makes all of `changes` or none. `None` deletes. `restored` marks `restore` and `replay_to`.
    fn write(
        &self,
        changes: Vec<(String, Option<Value>)>,
        trigger: Option<&str>,
        restored: bool,
    ) -> Result<()>;
    /// Reads, changes and writes a key atomically.
    fn update(
        &self,
        key: &str,
        change: &mut dyn FnMut(Option<Value>) -> Result<Value>,
    ) -> Result<()>;
    /// Starts a task.
    fn start_task(&self, component_type: &str, name: Option<&str>) -> TaskId;
    /// Ends a task. False if it is not one of this run's running tasks.
    fn end_task(&self, id: TaskId, status: TaskStatus) -> bool;
    /// Adds a report, and gives its id.
    fn add_report(&self, report: NewReport) -> Seq;
    /// The current iteration.
    fn iteration(&self) -> u32;
    /// Awaited after each write: ready at once inside a callback, else when the write is on disk.
    fn written(&self) -> Pin<Box<dyn Future<Output = Result<()>> + Send>>;
    /// Awaited before history, tasks or reports are read from the database.
    fn flushed(&self) -> Pin<Box<dyn Future<Output = Result<()>> + Send>>;
}

type Engine = Option<Weak<dyn Live>>;

/// The executions of one database that this process owns.
#[derive(Default)]
pub(crate) struct OwnedExecutions(Mutex<HashMap<Arc<str>, Engine>>);

impl OwnedExecutions {
    pub fn live(&self, execution: &str) -> Option<Arc<dyn Live>> {
        self.0.lock().get(execution)?.as_ref()?.upgrade()
    }

    pub fn contains(&self, execution: &str) -> bool {
        self.0.lock().contains_key(execution)
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

/// An entry in [`OwnedExecutions`], until it is dropped.
pub(super) struct Registration {
    pub db: Db,
}

impl Registration {
    pub fn new(db: &Db) -> Result<Self> {
        let mut owned = db.shared.owned.0.lock();
        if owned.contains_key(&db.execution) {
            return Err(Error::Busy {
                execution: db.execution_id().into(),
                pid: std::process::id(),
            });
        }
        owned.insert(Arc::clone(&db.execution), None);
        Ok(Self { db: db.clone() })
    }

    pub fn set_live(&self, live: Weak<dyn Live>) {
        self.db.shared.owned.0.lock().insert(Arc::clone(&self.db.execution), Some(live));
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.db.shared.owned.0.lock().remove(&self.db.execution);
    }
}
