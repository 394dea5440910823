//! Giving executions up, deleting them, and returning their space.

use std::sync::Arc;

use crate::sqlite::{Coded, Connection, Scope, args};
use crate::{Executions, Page, Result, Status, now, tasks};

/// Few enough that a run in the same file never waits long for the write lock.
const PER_TRANSACTION: usize = 32;

impl Executions {
    /// Marks an unfinished execution as cancelled, and says whether it was unfinished.
    ///
    /// One that is running gives [`Error::Owned`](crate::Error::Owned): use its inbox.
    pub async fn cancel(&self, id: &str, reason: &str) -> Result<bool> {
        let (db, reason) = (self.db.with_execution(id), reason.to_owned());
        let cancel = move |connection: &mut Connection, scope: Scope, moment| {
            let Some((status, active_at)) = standing(connection, scope)? else { return Ok(false) };
            if status.is_final() {
                return Ok(false);
            }
            tasks::table::fail_running(connection, scope, moment, active_at.unwrap_or_default());
            connection.defer(
                "UPDATE smithers_executions SET status = ?, reason = ?, ended_at = ?, clock = ?
                 WHERE number = ?",
                |values| {
                    values.bind(Status::Cancelled.code()).bind(reason);
                    values.bind(now()).bind(moment).bind(scope.0)
                },
            );
            Ok(true)
        };
        db.write(cancel).await
    }

    /// Deletes those of `ids` that have [ended for good](Status::is_final), and counts them.
    pub async fn delete_finished(&self, ids: &[String]) -> Result<usize> {
        let mut deleted = 0;
        for ids in ids.chunks(PER_TRANSACTION) {
            let (ids, store) = (ids.to_vec(), Arc::clone(&self.db.store));
            let work = move |connection: &mut Connection| {
                let mut deleted = 0;
                for id in ids {
                    let Some(scope) = super::scope(connection, &id)? else { continue };
                    let is_final = standing(connection, scope)?.is_some_and(|s| s.0.is_final());
                    if is_final && store.owner(&id)?.is_none() {
                        delete(connection, scope);
                        deleted += 1;
                    }
                }
                Ok(deleted)
            };
            deleted += self.db.store.write(work).await?;
        }
        Ok(deleted)
    }

    /// Shrinks the file to what it holds, and says whether it could: that would hold up a
    /// running execution, so nothing is done while there is one.
    pub async fn compact(&self) -> Result<bool> {
        let idle = self.list(Page::ALL).await?.iter().all(|run| run.status != Status::Running);
        if idle {
            self.db.store.vacuum().await?;
        }
        Ok(idle)
    }
}

/// An execution's recorded status, and when it was last active.
fn standing(connection: &mut Connection, scope: Scope) -> Result<Option<(Status, Option<i64>)>> {
    let row = connection.row(
        "SELECT status, active_at FROM smithers_executions WHERE number = ? AND status IS NOT NULL",
        args![scope.0],
    )?;
    row.map(|(status, active_at)| Ok((Status::from_code(status)?, active_at))).transpose()
}

fn delete(connection: &mut Connection, scope: Scope) {
    for sql in [
        "DELETE FROM smithers_nodes WHERE slot BETWEEN ? AND ?",
        "DELETE FROM smithers_tasks WHERE slot BETWEEN ? AND ?",
        "DELETE FROM smithers_transitions WHERE slot BETWEEN ? AND ?",
        "DELETE FROM smithers_signals WHERE slot BETWEEN ? AND ?",
        "DELETE FROM smithers_reports WHERE slot BETWEEN ? AND ?",
        "DELETE FROM smithers_transcript WHERE task BETWEEN ? AND ?",
    ] {
        connection.defer(sql, |values| values.bind(scope.first()).bind(scope.last()));
    }
    connection.defer(
        "DELETE FROM smithers_inbox WHERE execution = ?;
         DELETE FROM smithers_executions WHERE number = ?",
        |values| values.bind(scope.0).bind(scope.0),
    );
}
