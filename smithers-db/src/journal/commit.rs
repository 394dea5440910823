//! Turning batches into statements.

use std::mem::take;
use std::sync::{Arc, OnceLock};

use super::nodes;
use crate::engine::{Batch, NodeKind, now};
use crate::lock::OwnerLock;
use crate::sqlite::{Connection, ExecutionNo, SMALLEST_CHUNK, SharedDb, SqlEnum};
use crate::{Error, Millis, Result, Seq, TaskStatus, changes, inbox, reports, state, tasks};

/// The right to write an execution.
///
/// Each queued commit holds it, and with it the owner's lock. So a new owner cannot start while a
/// commit of the last one is still on its way.
pub(super) struct Lease {
    pub shared: Arc<SharedDb>,
    pub number: ExecutionNo,
    pub failure: OnceLock<Error>,
    pub _lock: Option<OwnerLock>,
}

impl Lease {
    /// Later batches build on earlier ones, so nothing may follow one that was lost.
    pub fn check(&self) -> Result<()> {
        match self.failure.get() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }
}

/// A batch on its way to the writer.
pub(crate) struct Commit {
    pub(super) lease: Arc<Lease>,
    pub(super) batch: Batch,
}

impl Commit {
    /// Whether [`write_alone`](Self::write_alone) can do without blocking. That holds because
    /// [`Batch::write`] inserts at most one row for each item, and reads nothing.
    pub fn is_small(&self) -> bool {
        self.batch.longest_table() < SMALLEST_CHUNK
    }

    /// Writes it as a transaction of its own. The future must run to its end.
    pub async fn write_alone(self, connection: &mut Connection) -> Result<()> {
        let Self { lease, batch } = self;
        lease.check()?;
        let outcome =
            connection.begin().and_then(|()| batch.write(connection, lease.number, Some(now())));
        if let Err(error) = connection.end(outcome).await {
            lease.failure.get_or_init(|| error);
        }
        lease.check()
    }
}

/// Writes `commits` in one `transaction`, and gives the result of each.
pub(crate) fn commit_together(
    mut commits: Vec<Commit>,
    transaction: impl FnOnce(Box<dyn FnOnce(&mut Connection) -> Result<()>>) -> Result<()>,
) -> Vec<Result<()>> {
    let mut merged: Vec<(ExecutionNo, Batch)> = Vec::new();
    for Commit { lease, batch } in &mut commits {
        if lease.check().is_err() {
            continue;
        }
        match merged.last_mut() {
            Some((number, earlier)) if *number == lease.number => earlier.append(take(batch)),
            _ => merged.push((lease.number, take(batch))),
        }
    }
    if !merged.is_empty() {
        let outcome = transaction(Box::new(|connection| {
            let at = Some(now());
            for (number, batch) in merged {
                batch.write(connection, number, at)?;
            }
            Ok(())
        }));
        if let Err(error) = outcome {
            for commit in &commits {
                commit.lease.failure.get_or_init(|| error.clone());
            }
        }
    }
    commits.into_iter().map(|commit| commit.lease.check()).collect()
}

impl Batch {
    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.longest_table() == 0 && self.finish.is_none()
    }

    /// The most rows that it has for any one table.
    fn longest_table(&self) -> usize {
        let Self {
            nodes,
            tasks,
            transitions,
            signals,
            remembered,
            reports,
            changes,
            transcript,
            handled,
            finish: _,
        } = self;
        let lengths = [
            nodes.len(),
            tasks.len(),
            transitions.len(),
            signals.len(),
            remembered.len(),
            reports.len(),
            changes.len(),
            transcript.len(),
            handled.len(),
        ];
        lengths.into_iter().max().unwrap_or_default()
    }

    /// Adds the writes of a later batch.
    pub fn append(&mut self, later: Self) {
        self.nodes.extend(later.nodes);
        self.tasks.extend(later.tasks);
        self.transitions.extend(later.transitions);
        self.signals.extend(later.signals);
        self.remembered.extend(later.remembered);
        self.reports.extend(later.reports);
        self.changes.extend(later.changes);
        self.transcript.extend(later.transcript);
        self.handled.extend(later.handled);
        self.finish = later.finish.or(self.finish.take());
    }

    /// Adds the batch to a transaction. Only the execution's owner gives an `active_at`.
    pub(crate) fn write(
        self,
        connection: &mut Connection,
        number: ExecutionNo,
        active_at: Option<Millis>,
    ) -> Result<()> {
        self.advance_totals(connection, number, active_at);
        nodes::write(connection, number, self.nodes)?;
        tasks::table::write(connection, number, self.tasks)?;
        state::table::write(connection, number, self.transitions)?;
        state::table::write_signals(connection, number, self.signals)?;
        state::remembered::write(connection, number, self.remembered);
        reports::write(connection, number, self.reports)?;
        changes::write(connection, number, self.changes)?;
        tasks::transcript::write(connection, number, self.transcript)?;
        inbox::mark_handled(connection, number, self.handled);
        if let Some((status, reason)) = self.finish {
            connection.defer(
                "UPDATE smithers_executions SET status = ?, reason = ?, ended_at = ?
                 WHERE number = ?",
                |values| values.bind(status.code()).bind(reason).bind(active_at).bind(number.0),
            );
        }
        Ok(())
    }

    /// Updates the execution's own row: its clock, its counts and when it was last active.
    fn advance_totals(
        &self,
        connection: &mut Connection,
        number: ExecutionNo,
        active_at: Option<Millis>,
    ) {
        let (newest, iteration) = self.newest_iteration();
        let completed = self.tasks.iter().filter(|task| task.status == TaskStatus::Completed);
        let restored_at =
            self.transitions.iter().rfind(|row| row.stamp.restored).map(|row| row.stamp.id);
        // SQLite evaluates every right-hand side with the old `clock`. So `? > clock` is false for
        // a row that is only being rewritten, and that cannot set the iteration back.
        connection.defer(
            "UPDATE smithers_executions SET iteration = iif(? > clock, ?, iteration),
                 clock = max(clock, ?), completed_tasks = completed_tasks + ?,
                 moved_at = coalesce(?, moved_at), active_at = coalesce(?, active_at)
             WHERE number = ?",
            |values| {
                values.bind(newest).bind(iteration).bind(self.clock());
                values
                    .bind(completed.count() as i64)
                    .bind(restored_at)
                    .bind(active_at)
                    .bind(number.0)
            },
        );
    }

    /// The id and the iteration of the newest task or iteration node in the batch, or zeros.
    fn newest_iteration(&self) -> (Seq, u32) {
        let mut newest = (0, 0);
        for node in self.nodes.iter().filter(|node| node.kind == NodeKind::Iteration) {
            newest = newest.max((node.id, node.position));
        }
        for task in &self.tasks {
            newest = newest.max((task.id, task.iteration));
        }
        newest
    }

    /// The highest moment that the batch mentions.
    fn clock(&self) -> Seq {
        let mut clock = 0;
        for node in &self.nodes {
            let ended = node.end.as_ref().map_or(0, |end| end.seq);
            clock = clock.max(node.id).max(node.cursor).max(ended);
        }
        for task in &self.tasks {
            let ended = task.ended.map_or(0, |(seq, _)| seq);
            clock = clock.max(task.id).max(ended);
        }
        for row in self.transitions.iter().chain(&self.signals) {
            clock = clock.max(row.stamp.id).max(row.stamp.transaction);
        }
        for row in &self.changes {
            clock = clock.max(row.id);
        }
        for (id, _) in &self.reports {
            clock = clock.max(*id);
        }
        clock
    }
}
