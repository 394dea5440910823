//! Publishing a transaction: apply its edits, run the effects, then tell storage. If an effect
//! fails, the edits are undone and storage hears nothing.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::{anyhow, bail};

use super::graph::{self, Created, Graph, NodeId, Stale, exclusively, graph};
use super::route::{Change, Data, Edit, Route};
use super::transaction::Drafts;
use super::{Deferred, Handle, Owner, Transaction, ambient, effect};

/// An effect that sets off effects this often in one commit is taken to be feeding itself.
pub(super) const MAX_CASCADE: u32 = 1000;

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
    if drafts.cells.is_empty() && drafts.deferred.is_empty() && drafts.effects.is_empty() {
        return Ok(());
    }
    let (stale, undo, deferred, volatile) = Default::default();
    let mut commit = Commit { id, keep, stale, undo, deferred, volatile };
    let result = exclusively(|| {
        ambient::detached(|| {
            let result = verify(&drafts).and_then(|()| commit.run(drafts));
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

fn verify(drafts: &Drafts) -> anyhow::Result<()> {
    for expected in &drafts.expected {
        if graph().version(expected.source.id).is_some_and(|now| now != expected.source.version) {
            bail!(
                "the signal created at {} was written elsewhere between this callback's `update` \
                 and its end, so one of the writes would be lost; update it after the callback's \
                 last `.await`, or write it only in callbacks",
                expected.created
            );
        }
    }
    drafts.deferred.iter().try_for_each(|deferred| deferred.verify())
}

/// The persisted stores that someone else has written since a part of them was drafted. What was
/// put aside for storage then may lack that write, or name a place that has gone.
fn overtaken(drafts: &Drafts) -> Vec<Arc<Route>> {
    let graph = graph();
    let stores = drafts
        .cells
        .iter()
        .filter(|(id, draft)| draft.persisted && draft.base != graph.version(**id));
    let routes = stores.filter_map(|(_, draft)| Some(&draft.edits.first()?.route));
    routes.filter(|route| !route.is_whole()).cloned().collect()
}

impl Commit {
    fn run(&mut self, drafts: Drafts) -> anyhow::Result<()> {
        let overtaken = overtaken(&drafts);
        self.apply(drafts)?;
        for route in overtaken {
            let writes = Transaction::with_id(self.id, None);
            Handle::store_whole(&route, &writes)?;
            self.apply(writes.take())?;
        }

        let mut relays = HashMap::<NodeId, u32>::new();
        while let Some((order, id)) = self.stale.effects.pop_first() {
            let writes = Transaction::with_id(self.id, None);
            if let Err(error) = effect::run_if_outdated(id, &writes) {
                // It may have failed before it read what it depends on.
                if effect::renew(id) {
                    self.stale.effects.insert(order, id);
                }
                return Err(error);
            }
            let waiting = self.stale.effects.len();
            self.apply(writes.take())?;
            let relayed = self.undo.last().filter(|_| self.stale.effects.len() > waiting);
            let Some(last) = relayed else { continue };
            let count = relays.entry(id).or_default();
            *count += 1;
            if *count > MAX_CASCADE {
                bail!(
                    "effects keep feeding each other through the signal created at {}; \
                     derive the value with `create_memo`, or read it with `untrack`",
                    last.route.created
                );
            }
        }
        Ok(())
    }

    fn apply(&mut self, drafts: Drafts) -> anyhow::Result<()> {
        let mut graph = graph();
        for id in drafts.effects {
            self.stale.effects.extend(effect::order(&graph, id).map(|order| (order, id)));
        }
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
        for edit in self.undo.iter().rev() {
            _ = apply(&mut graph(), edit, &mut self.stale);
        }
        // Effects must end up subscribed to the restored values. Their writes and errors belong
        // to the commit that has failed.
        while let Some((_, id)) = self.stale.effects.pop_first() {
            _ = effect::run_if_outdated(id, &Transaction::with_id(self.id, None));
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
