//! Turning batches into statements.

use std::mem::take;
use std::sync::{Arc, OnceLock};

use super::nodes;
use crate::lock::OwnerLock;
use crate::sqlite::{Coded, Connection, Scope, Store};
use crate::{
    Batch, Error, Millis, NodeKind, Result, Seq, TaskStatus, inbox, now, reports, state, tasks,
};

/// The right to write an execution. Queued commits share it, so none lands under the next owner.
pub(super) struct Lease {
    pub store: Arc<Store>,
    pub scope: Scope,
    pub failure: OnceLock<Error>,
    pub _lock: Option<OwnerLock>,
}

impl Lease {
    /// Later batches build on earlier ones, so nothing may follow one that was lost.
    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

/// A batch on its way to the writer.
pub(crate) struct Commit {
    pub(super) lease: Arc<Lease>,
    pub(super) batch: Batch,
}

/// Writes `commits` in one `transaction`, and gives the result of each.
pub(crate) fn commit_together(
    mut commits: Vec<Commit>,
    transaction: impl FnOnce(Box<dyn FnOnce(&mut Connection) -> Result<()>>) -> Result<()>,
) -> Vec<Result<()>> {
    let mut merged: Vec<(Scope, Batch)> = Vec::new();
    for Commit { lease, batch } in commits.iter_mut().filter(|commit| commit.lease.check().is_ok())
    {
        match merged.last_mut() {
            Some((scope, earlier)) if *scope == lease.scope => earlier.append(take(batch)),
            _ => merged.push((lease.scope, take(batch))),
        }
    }
    if !merged.is_empty() {
        let outcome = transaction(Box::new(|connection| {
            let at = Some(now());
            merged.into_iter().try_for_each(|(scope, batch)| batch.write(connection, scope, at))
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
        self.nodes.is_empty()
            && self.tasks.is_empty()
            && self.transitions.is_empty()
            && self.signals.is_empty()
            && self.reports.is_empty()
            && self.transcript.is_empty()
            && self.handled.is_empty()
            && self.finish.is_none()
    }

    /// Adds the writes of a later batch.
    pub fn append(&mut self, later: Self) {
        self.nodes.extend(later.nodes);
        self.tasks.extend(later.tasks);
        self.transitions.extend(later.transitions);
        self.signals.extend(later.signals);
        self.reports.extend(later.reports);
        self.transcript.extend(later.transcript);
        self.handled.extend(later.handled);
        self.finish = later.finish.or(self.finish.take());
    }

    /// Adds the batch to a transaction. Only the execution's owner gives an `active_at`.
    pub(crate) fn write(
        self,
        connection: &mut Connection,
        scope: Scope,
        active_at: Option<Millis>,
    ) -> Result<()> {
        self.advance_totals(connection, scope, active_at);
        nodes::write(connection, scope, self.nodes)?;
        tasks::table::write(connection, scope, self.tasks)?;
        state::table::write(connection, scope, self.transitions)?;
        state::table::write_signals(connection, scope, self.signals)?;
        reports::write(connection, scope, self.reports)?;
        tasks::transcript::write(connection, scope, self.transcript)?;
        inbox::mark_handled(connection, scope, self.handled);
        if let Some((status, reason)) = self.finish {
            connection.defer(
                "UPDATE smithers_executions SET status = ?, reason = ?, ended_at = ?
                 WHERE number = ?",
                |values| values.bind(status.code()).bind(reason).bind(active_at).bind(scope.0),
            );
        }
        Ok(())
    }

    fn advance_totals(&self, connection: &mut Connection, scope: Scope, active_at: Option<Millis>) {
        let iterations = self.nodes.iter().filter(|node| node.kind == NodeKind::Iteration);
        let (newest, iteration) = (iterations.map(|node| (node.id, node.position)))
            .chain(self.tasks.iter().map(|task| (task.id, task.iteration)))
            .max()
            .unwrap_or_default();
        let completed = self.tasks.iter().filter(|task| task.status == TaskStatus::Completed);
        let moved_at = self.transitions.iter().rfind(|row| row.stamp.moved).map(|row| row.stamp.id);
        // The right-hand sides all see the old clock, and a row at or before it is not new.
        connection.defer(
            "UPDATE smithers_executions SET iteration = iif(? > clock, ?, iteration),
                 clock = max(clock, ?), completed_tasks = completed_tasks + ?,
                 moved_at = coalesce(?, moved_at), active_at = coalesce(?, active_at)
             WHERE number = ?",
            |values| {
                values.bind(newest).bind(iteration).bind(self.clock());
                values.bind(completed.count() as i64).bind(moved_at).bind(active_at).bind(scope.0)
            },
        );
    }

    /// The highest moment that the batch mentions.
    fn clock(&self) -> Seq {
        let nodes = self
            .nodes
            .iter()
            .map(|node| node.id.max(node.cursor).max(node.end.as_ref().map_or(0, |end| end.seq)));
        let tasks = self.tasks.iter().map(|task| task.id.max(task.ended.unwrap_or_default().0));
        let transitions = self.transitions.iter().chain(&self.signals);
        let transitions = transitions.map(|row| row.stamp.id.max(row.stamp.transaction));
        let reports = self.reports.iter().map(|(id, _)| *id);
        nodes.chain(tasks).chain(transitions).chain(reports).max().unwrap_or_default()
    }
}
