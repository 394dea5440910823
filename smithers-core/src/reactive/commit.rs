//! Publishing a transaction: apply its edits, run the effects, then tell storage. If an effect
//! fails, the edits are undone and storage hears nothing.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::{anyhow, bail};
use parking_lot::ReentrantMutex;

use super::effect::Outcome;
use super::graph::{self, Created, Graph, NodeId, Stale, graph};
use super::route::{Change, Data, Edit, Route};
use super::transaction::{Drafts, ReadBy};
use super::{Deferred, Handle, Owner, Transaction, ambient, effect, writer};

/// An effect that sets off effects this often in one commit is taken to be feeding itself.
pub(super) const MAX_CASCADE: u32 = 1000;

/// Held while a commit hands its writes to storage. No effect, memo or `batch` runs under it.
static PUBLISHING: ReentrantMutex<()> = ReentrantMutex::new(());

/// Runs `body` at a moment when storage has been given each commit wholly or not at all.
pub(crate) fn between_commits<R>(body: impl FnOnce() -> R) -> R {
    let _publishing = PUBLISHING.lock();
    body()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    Everything,
    InMemory,
}

struct Commit {
    id: u64,
    keep: Keep,
    stale: Stale,
    undo: Vec<Edit>,
    deferred: Vec<Box<dyn Deferred>>,
    /// In-memory signals that existed before and have changed.
    volatile: Vec<(Option<Weak<dyn Owner>>, Created)>,
}

pub(super) fn commit(id: u64, drafts: Drafts, keep: Keep) -> anyhow::Result<()> {
    if drafts.is_empty() {
        return Ok(());
    }
    let (stale, undo, deferred, volatile) = Default::default();
    let mut commit = Commit { id, keep, stale, undo, deferred, volatile };
    let result = writer::as_writer(|| {
        ambient::detached(|| {
            let result = commit.run(drafts);
            if result.is_ok() {
                commit.publish()
            } else {
                commit.roll_back()
            }
            result
        })
    });
    commit.stale.wakers.into_iter().for_each(std::task::Waker::wake);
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

/// The persisted stores that someone else has written since a part of them was drafted. What was
/// put aside for storage then may lack that write, or name a place that has gone.
fn overtaken(drafts: &Drafts) -> Vec<Arc<Route>> {
    let mut stores = Vec::new();
    for (&id, draft) in &drafts.cells {
        let Some(first) = draft.edits.first() else { continue };
        let replaces_all = first.route.is_whole() && matches!(first.change, Change::Replace(_));
        if draft.persisted && !replaces_all && draft.base != graph().version(id) {
            stores.push(Arc::clone(&first.route));
        }
    }
    stores
}

impl Commit {
    fn run(&mut self, drafts: Drafts) -> anyhow::Result<()> {
        self.verify_and_apply(drafts)?;

        let mut cascades = HashMap::<NodeId, u32>::new();
        while let Some((order, id)) = self.stale.effects.pop_first() {
            let writes = Transaction::with_id(self.id, None);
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
                format!("the signal created at {}", edit.route.created)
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
        let overtaken = overtaken(&drafts);
        self.apply(drafts)?;
        for route in overtaken {
            let writes = Transaction::with_id(self.id, None);
            Handle::store_whole(&route, &writes)?;
            self.apply(writes.take())?;
        }
        Ok(())
    }

    fn apply(&mut self, drafts: Drafts) -> anyhow::Result<()> {
        let mut graph = graph();
        for id in drafts.effects {
            self.stale.effects.extend(effect::order(&graph, id).map(|order| (order, id)));
        }
        let edits = drafts.cells.values().flat_map(|draft| &draft.edits);
        graph.preserve_for_snapshots(edits.map(|edit| &*edit.route));
        for (id, draft) in drafts.cells {
            let Some(cell) = graph.cell(id) else { continue };
            if draft.persisted && self.keep == Keep::InMemory {
                continue;
            }
            let volatile = !draft.persisted && cell.born_in != Some(self.id);
            let keeper = cell.keeper.clone();
            for edit in &draft.edits {
                if let Some(undo) = apply(&mut graph, edit, &mut self.stale)? {
                    self.volatile.extend(volatile.then(|| (keeper.clone(), edit.route.created)));
                    self.undo.push(undo);
                }
            }
        }
        if self.keep == Keep::Everything {
            self.deferred.extend(drafts.deferred);
        }
        Ok(())
    }

    fn publish(&mut self) {
        if self.deferred.is_empty() && self.volatile.is_empty() {
            return;
        }
        let _publishing = PUBLISHING.lock();
        let mut group = None;
        for deferred in self.deferred.drain(..) {
            deferred.publish(&mut group);
        }
        if let (false, Some(author)) = (self.volatile.is_empty(), ambient::owner()) {
            author.changed_state();
        }
        for (keeper, created) in &self.volatile {
            if let Some(keeper) = keeper.as_ref().and_then(Weak::upgrade) {
                keeper.holds_changed_signal(created);
            }
        }
    }

    fn roll_back(&mut self) {
        let mut graph = graph();
        graph.preserve_for_snapshots(self.undo.iter().map(|edit| &*edit.route));
        for edit in self.undo.iter().rev() {
            _ = apply(&mut graph, edit, &mut self.stale);
        }
        drop(graph);
        // Effects must end up subscribed to the restored values. Their writes and errors belong
        // to the commit that has failed.
        while let Some((_, id)) = self.stale.effects.pop_first() {
            for _ in 0..MAX_CASCADE {
                let outcome = effect::run_if_outdated(id, &Transaction::with_id(self.id, None));
                if !matches!(outcome, Ok(Outcome::StillStale)) {
                    break;
                }
            }
        }
    }
}

/// Applies one edit and marks its readers. It gives the way back, or `None` if nothing changed.
fn apply(graph: &mut Graph, edit: &Edit, stale: &mut Stale) -> anyhow::Result<Option<Edit>> {
    let route = &edit.route;
    let Some(applied) = graph.cell(route.cell).and_then(|cell| edit.apply(&mut cell.value)) else {
        return Err(anyhow!(
            "a write to the store created at {} names an item or entry that is not there",
            route.created
        ));
    };
    let mut changed: Vec<NodeId> = route.lineage().collect();
    match (&applied.undo, &edit.change) {
        (Change::Replace(old), Change::Replace(new)) if old.same(&**new) => return Ok(None),
        (Change::Replace(old), Change::Replace(new)) => {
            changed_parts(graph, route.id, Some((&**old, &**new)), &mut changed);
        }
        _ => {
            for segment in applied.member.into_iter().chain([super::route::Segment::Shape]) {
                if let Some(&part) = graph.place(route.id).and_then(|p| p.parts.get(&segment)) {
                    changed.push(part);
                    changed_parts(graph, part, None, &mut changed);
                }
            }
        }
    }
    for id in changed {
        graph.touch(id, stale);
    }
    Ok(Some(Edit { route: Arc::clone(route), change: applied.undo }))
}

/// Gathers the parts of `id` that differ between two values, or all of them if there are not two.
fn changed_parts(
    graph: &Graph,
    id: NodeId,
    values: Option<(&dyn Data, &dyn Data)>,
    changed: &mut Vec<NodeId>,
) {
    let place = |id| match &graph.nodes.get(id)?.kind {
        graph::Kind::Place(place) => Some(place),
        _ => None,
    };
    for part in place(id).iter().flat_map(|whole| whole.parts.values()).filter_map(|&id| place(id))
    {
        let Some((_, lens)) = &part.route.parent else { continue };
        let values = match values.map(|(old, new)| ((lens.get)(old), (lens.get)(new))) {
            Some((None, None)) => continue,
            Some((Some(old), Some(new))) if (lens.same)(old, new) => continue,
            Some((old, new)) => old.zip(new),
            None => None,
        };
        changed.push(part.route.id);
        changed_parts(graph, part.route.id, values, changed);
    }
}
