//! What keeps a memo, an effect or a `batch` from seeing half of another thread's commit.
//!
//! Such a closure runs with a snapshot, which at first only lists what it has read. A commit that
//! changes none of that simply shows through, as if it had come before the closure. A commit that
//! does change some of it *freezes* the snapshot: from then on, each commit leaves the values that
//! it replaces there, and the closure reads those. Nobody waits, and nothing is copied until then.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::ambient::{self, OnDrop};
use super::graph::{Graph, NodeId, NodeMap, Source, graph};
use super::lens::{LensPath, Shared};

/// The version of a value from a frozen snapshot. No node has it, so its reader counts as stale.
pub(super) const OUTDATED: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct SnapshotId(u64);

pub(super) struct Snapshot {
    id: SnapshotId,
    /// The memo that it was taken for, if it was.
    pub memo: Option<NodeId>,
    reads: Vec<Source>,
    /// Once it is frozen: the signals that have changed since, and the memos computed from them.
    frozen: Option<NodeMap<Shared>>,
}

/// Runs `body` with a snapshot, or with the one that this thread already has.
pub(super) fn with_snapshot<R>(memo: Option<NodeId>, body: impl FnOnce() -> R) -> R {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    if ambient::snapshot().is_some() {
        return body();
    }
    let id = SnapshotId(NEXT.fetch_add(1, Ordering::Relaxed));
    graph().snapshots.push(Snapshot { id, memo, reads: Vec::new(), frozen: None });
    let _remove = OnDrop(|| {
        let mut graph = graph();
        let index = graph.snapshots.iter().position(|snapshot| snapshot.id == id);
        let removed = index.map(|index| graph.snapshots.swap_remove(index));
        // Dropping a value runs a user's code, which may need the graph.
        drop(graph);
        drop(removed);
    });
    ambient::with_snapshot(Some(id), body)
}

impl Graph {
    fn own_snapshot(&mut self) -> Option<&mut Snapshot> {
        let id = ambient::snapshot()?;
        self.snapshots.iter_mut().find(|snapshot| snapshot.id == id)
    }

    /// The values in this thread's snapshot, if it has one and that is frozen.
    pub fn frozen_values(&mut self) -> Option<&mut NodeMap<Shared>> {
        self.own_snapshot()?.frozen.as_mut()
    }

    /// Lists a read in this thread's snapshot, if it has one.
    pub fn record_read(&mut self, source: Source) {
        if let Some(snapshot) = self.own_snapshot()
            && snapshot.reads.last() != Some(&source)
        {
            snapshot.reads.push(source);
        }
    }

    /// What this thread has read since it took its snapshot, oldest first.
    pub fn take_reads(&mut self) -> Vec<Source> {
        match self.own_snapshot() {
            Some(snapshot) => std::mem::take(&mut snapshot.reads),
            None => Vec::new(),
        }
    }

    /// The version of a whole signal as this thread sees it.
    pub fn visible_version(&mut self, signal: NodeId) -> Option<u64> {
        match self.frozen_values() {
            Some(frozen) if frozen.contains_key(&signal) => Some(OUTDATED),
            _ => self.version(signal),
        }
    }

    /// The whole value of a signal as this thread sees it, and the version of the part at `path`.
    pub fn read_signal(&mut self, path: &LensPath) -> Option<(Shared, u64)> {
        let mut value = Arc::clone(&self.cell(path.cell)?.value);
        let mut version = self.version(path.id)?;
        if let Some(frozen) = self.frozen_values()
            && let Some(earlier) = frozen.get(&path.cell)
        {
            value = Arc::clone(earlier);
            version = OUTDATED;
        }
        self.record_read(Source { id: path.id, version });
        Some((value, version))
    }

    /// Called before the places at `paths` change, under the same hold of the graph's lock.
    pub fn preserve_for_snapshots<'r>(&mut self, paths: impl Iterator<Item = &'r LensPath>) {
        if self.snapshots.is_empty() {
            return;
        }
        let mut changing: NodeMap<Vec<&LensPath>> = NodeMap::default();
        for path in paths {
            changing.entry(path.cell).or_default().push(path);
        }
        if changing.is_empty() {
            return;
        }
        let is_changing = |read: &LensPath| match changing.get(&read.cell) {
            Some(paths) => paths.iter().any(|path| path.overlaps(read)),
            None => false,
        };

        let mut snapshots = std::mem::take(&mut self.snapshots);
        for snapshot in &mut snapshots {
            let reads = snapshot.reads.iter().map(|source| source.id);
            if snapshot.frozen.is_none() && !self.depends_on(reads, is_changing) {
                continue;
            }
            let frozen = snapshot.frozen.get_or_insert_default();
            for &signal in changing.keys() {
                if let Some(cell) = self.cell(signal) {
                    frozen.entry(signal).or_insert_with(|| Arc::clone(&cell.value));
                }
            }
        }
        self.snapshots = snapshots;
    }
}
