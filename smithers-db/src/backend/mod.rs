//! Where a handle's reads and writes go: to the engine, or straight to SQLite.
//!
//! While this process runs an execution, its engine holds the newest state and decides which
//! commit a write joins, so every handle must go through it. Only this module tells the two cases
//! apart. Both end in a [`Batch`], which is the one way that rows are written.

mod task;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

pub(crate) use task::TaskHandle;

use crate::engine::{Batch, Live};
use crate::sqlite::args;
use crate::state::{StateWrite, direct};
use crate::{Db, NewReport, Result, Seq};

/// The way to one execution, for the length of one call.
pub(crate) enum Backend<'db> {
    /// The engine that runs it in this process.
    Live(Arc<dyn Live>),
    /// SQLite. Each write is a transaction, and is refused if the execution has an owner.
    Direct(&'db Db),
}

impl Db {
    pub(crate) fn backend(&self) -> Backend<'_> {
        match self.shared.owned.live(&self.execution) {
            Some(live) => Backend::Live(live),
            None => Backend::Direct(self),
        }
    }
}

impl Backend<'_> {
    pub async fn get(self, key: &str) -> Result<Option<Value>> {
        match self {
            Self::Live(live) => Ok(live.get(key)),
            Self::Direct(db) => Ok(direct::read(db, key).await?.value),
        }
    }

    pub async fn get_all(self) -> Result<BTreeMap<String, Value>> {
        match self {
            Self::Live(live) => Ok(live.get_all()),
            Self::Direct(db) => direct::read_all(db).await,
        }
    }

    pub async fn write(self, mut write: StateWrite) -> Result<()> {
        match self {
            Self::Live(live) => {
                if write.is_restore {
                    write.delete_others(live.get_all().keys().map(String::as_str));
                }
                live.write(write.changes, write.trigger.as_deref(), write.is_restore)?;
                live.written().await
            }
            Self::Direct(db) => direct::write(db, write).await,
        }
    }

    /// Reads, changes and writes a key atomically. `change` may be called more than once.
    pub async fn update(
        self,
        key: &str,
        mut change: impl FnMut(Option<Value>) -> Result<Value>,
    ) -> Result<()> {
        match self {
            Self::Live(live) => {
                live.update(key, &mut change)?;
                live.written().await
            }
            Self::Direct(db) => direct::update(db, key, change).await,
        }
    }

    pub async fn add_report(self, report: NewReport) -> Result<Seq> {
        match self {
            Self::Live(live) => {
                let id = live.add_report(report);
                live.written().await?;
                Ok(id)
            }
            Self::Direct(db) => {
                let added = db.write(move |connection, number, id| {
                    let batch = Batch { reports: vec![(id, report)], ..Batch::default() };
                    batch.write(connection, number, None)?;
                    Ok(id)
                });
                added.await
            }
        }
    }

    pub async fn iteration(self) -> Result<u32> {
        match self {
            Self::Live(live) => Ok(live.iteration()),
            Self::Direct(db) => {
                let sql = "SELECT iteration FROM smithers_executions WHERE number = ?";
                let iteration =
                    db.read(|connection, number| connection.scalar(sql, args![number.0]));
                Ok(iteration.await?.unwrap_or_default())
            }
        }
    }

    /// Waits until SQLite has the writes that the engine still holds in memory.
    pub async fn flush(self) -> Result<()> {
        let Self::Live(live) = self else { return Ok(()) };
        let flushed = live.flushed();
        // A reader that waits must not keep the engine alive.
        drop(live);
        flushed.await
    }
}
