//! Committing a transaction: apply its edits, run the effects, then tell storage. If an effect
//! fails, the edits are undone and storage hears nothing.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::{anyhow, bail};
use parking_lot::ReentrantMutex;

use super::apply::apply_edit;
use super::effect::Outcome;
use super::graph::{Created, NodeId, Stale, graph};
use super::lens::{Change, Edit, LensPath};
use super::transaction::{Drafts, ReadBy};
use super::{Deferred, Handle, Owner, Transaction, ambient, effect, writer};

/// An effect that sets off effects this often in one commit is taken to be feeding itself.
pub(super) const MAX_CASCADE: u32 = 1000;

/// Held while a commit hands its writes to storage. No effect, memo or `Serialize` runs under it.
static PUBLISHING: ReentrantMutex<()> = ReentrantMutex::new(());

/// Runs `body` at a moment when storage has been given each commit wholly or not at all.
pub(crate) fn between_commits<R>(body: impl FnOnce() -> R) -> R {
    let _publishing = PUBLISHING.lock();
    body()
}

/// What a commit does with the writes that are meant for storage.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StoredWrites {
    Apply,
    /// For code that runs again on a resume: storage has what it wrote the first time.
    Discard,
}

struct Commit {
    /// Shared with the transactions of the effects that it runs.
    transaction_id: u64,
    stored_writes: StoredWrites,
    stale: Stale,
    /// The edits that reverse those applied so far, oldest first.
    undo: Vec<Edit>,
    deferred: Vec<Box<dyn Deferred>>,
    transient_changes: Vec<TransientChange>,
}

/// A change that a resume could not restore, because the signal is not stored.
struct TransientChange {
    owner: Option<Weak<dyn Owner>>,
    created: Created,
}

pub(super) fn commit(
    transaction_id: u64,
    drafts: Drafts,
    stored_writes: StoredWrites,
) -> anyhow::Result<()> {
    if drafts.is_empty() {
        return Ok(());
    }
    let mut commit = Commit {
        transaction_id,
        stored_writes,
        stale: Stale::default(),
        undo: Vec::new(),
        deferred: Vec::new(),
        transient_changes: Vec::new(),
    };
    let result = writer::as_writer(|| {
        ambient::detached(|| {
            let result = commit.run(drafts);
            match result {
                Ok(()) => commit.publish(),
                Err(_) => commit.roll_back(),
            }
            result
        })
    });
    for waker in commit.stale.wakers {
        waker.wake();
    }
    result
}

/// Reserves all that `drafts` write, and checks that no other write would be lost to them.
fn reserve_and_verify(drafts: &Drafts) -> anyhow::Result<()> {
    for deferred in &drafts.deferred {
        deferred.reserve()?;
    }
    let mut graph = graph();
    for &signal in drafts.cells.keys() {
        writer::reserve(&mut graph, signal)?;
    }
    for expected in &drafts.expected {
        let Some(version) = graph.version(expected.source.id) else { continue };
        if version == expected.source.version {
            continue;
        }
        let created = expected.created;
        match expected.read_by {
            ReadBy::Update => bail!(
                "the signal created at {created} was written elsewhere between this callback's \
                 `update` and its end, so one of the writes would be lost; update it after the \
                 callback's last `.await`, or write it only in callbacks"
            ),
            ReadBy::Batch => bail!(
                "the signal created at {created} was written by another thread after this `batch` \
                 read it, so one of the writes would be lost; change it with `update`"
            ),
        }
    }
    drop(graph);
    for deferred in &drafts.deferred {
        deferred.verify()?;
    }
    Ok(())
}

/// The persisted stores that someone else has written since this transaction first edited a part
/// of them. The JSON that it prepared for storage may lack that write, or name a place that has
/// gone, so these must be stored whole.
fn concurrently_edited_stores(drafts: &Drafts) -> Vec<Arc<LensPath>> {
    let mut stores = Vec::new();
    for (&id, draft) in &drafts.cells {
        let Some(first) = draft.edits.first() else { continue };
        let replaces_all = first.path.is_whole() && matches!(first.change, Change::Replace(_));
        if draft.persisted && !replaces_all && draft.base_version != graph().version(id) {
            stores.push(Arc::clone(&first.path));
        }
    }
    stores
}

impl Commit {
    /// Applies the drafts, then runs effects and applies their writes until none is stale.
    fn run(&mut self, drafts: Drafts) -> anyhow::Result<()> {
        self.verify_and_apply(drafts)?;

        // For each effect, how many of its runs have queued more effects.
        let mut cascades = HashMap::<NodeId, u32>::new();
        while let Some((order, id)) = self.stale.effects.pop_first() {
            let writes = Transaction::with_id(self.transaction_id, None);
            let outcome = match effect::run_if_outdated(id, &writes) {
                Ok(outcome) => outcome,
                Err(error) => {
                    // It may have failed before it read what it depends on.
                    if effect::force_rerun(id) {
                        self.stale.effects.insert(order, id);
                    }
                    return Err(error);
                }
            };
            let queued_before = self.stale.effects.len();
            if outcome == Outcome::StillStale {
                self.stale.effects.insert(order, id);
            }
            self.verify_and_apply(writes.take())?;
            if self.stale.effects.len() > queued_before {
                let count = cascades.entry(id).or_default();
                *count += 1;
                if *count > MAX_CASCADE {
                    return Err(self.endless_cascade(outcome));
                }
            }
        }
        Ok(())
    }

    fn endless_cascade(&self, outcome: Outcome) -> anyhow::Error {
        let through = match (outcome, self.undo.last()) {
            (Outcome::UpToDate, Some(edit)) => {
                format!("the signal created at {}", edit.path.created)
            }
            _ => "a signal that another thread writes while they run".to_owned(),
        };
        anyhow!(
            "effects keep feeding each other through {through}; \
             derive the value with `create_memo`, or read it with `untrack`"
        )
    }

    fn verify_and_apply(&mut self, drafts: Drafts) -> anyhow::Result<()> {
        if drafts.is_empty() {
            return Ok(());
        }
        reserve_and_verify(&drafts)?;
        let stores = concurrently_edited_stores(&drafts);
        self.apply(drafts)?;
        for path in stores {
            let writes = Transaction::with_id(self.transaction_id, None);
            Handle::store_whole(&path, &writes)?;
            self.apply(writes.take())?;
        }
        Ok(())
    }

    /// Applies the edits under one hold of the graph's lock, so that no thread sees only some.
    fn apply(&mut self, drafts: Drafts) -> anyhow::Result<()> {
        let mut graph = graph();
        for id in drafts.effects {
            if let Some(order) = effect::order(&graph, id) {
                self.stale.effects.insert(order, id);
            }
        }
        let edits = drafts.cells.values().flat_map(|draft| &draft.edits);
        graph.preserve_for_snapshots(edits.map(|edit| &*edit.path));
        for (&id, draft) in &drafts.cells {
            let Some(cell) = graph.cell(id) else { continue };
            if draft.persisted && self.stored_writes == StoredWrites::Discard {
                continue;
            }
            let is_initialisation = cell.created_in == Some(self.transaction_id);
            let owner = cell.owner.clone();
            let concerns_a_run = owner.is_some() || ambient::owner().is_some();
            for edit in &draft.edits {
                let Some(undo) = apply_edit(&mut graph, edit, &mut self.stale)? else { continue };
                self.undo.push(undo);
                if !draft.persisted && !is_initialisation && concerns_a_run {
                    let created = edit.path.created;
                    self.transient_changes.push(TransientChange { owner: owner.clone(), created });
                }
            }
        }
        if self.stored_writes == StoredWrites::Apply {
            self.deferred.extend(drafts.deferred);
        }
        Ok(())
    }

    /// Gives storage its writes, and tells the owners what has changed without being stored.
    fn publish(&mut self) {
        if self.deferred.is_empty() && self.transient_changes.is_empty() {
            return;
        }
        for deferred in &mut self.deferred {
            deferred.prepare();
        }
        let _publishing = PUBLISHING.lock();
        let mut group = None;
        for deferred in self.deferred.drain(..) {
            deferred.publish(&mut group);
        }
        if let Some(author) = ambient::owner()
            && !self.transient_changes.is_empty()
        {
            author.changed_state();
        }
        for change in &self.transient_changes {
            if let Some(owner) = change.owner.as_ref().and_then(Weak::upgrade) {
                owner.holds_changed_signal(change.created);
            }
        }
    }

    fn roll_back(&mut self) {
        let mut graph = graph();
        graph.preserve_for_snapshots(self.undo.iter().map(|edit| &*edit.path));
        for edit in self.undo.iter().rev() {
            _ = apply_edit(&mut graph, edit, &mut self.stale);
        }
        drop(graph);
        // Effects must end up subscribed to the restored values. Their writes and errors belong
        // to the commit that has failed.
        while let Some((_, id)) = self.stale.effects.pop_first() {
            for _ in 0..MAX_CASCADE {
                let outcome =
                    effect::run_if_outdated(id, &Transaction::with_id(self.transaction_id, None));
                if !matches!(outcome, Ok(Outcome::StillStale)) {
                    break;
                }
            }
        }
    }
}
