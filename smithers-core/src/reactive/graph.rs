//! The arena, its edges, and the marking of what a write makes stale.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};
use std::panic::Location;
use std::sync::{Arc, LazyLock, Weak};
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use slotmap::SlotMap;

use super::effect::EffectNode;
use super::lens::{LensPath, Segment, Shared};
use super::memo::{self, MemoNode};
use super::snapshot::Snapshot;
use super::writer::{Access, Writer};
use super::{Owner, Persistence};

slotmap::new_key_type! {
    pub(crate) struct NodeId;
}

pub(super) type NodeMap<V> = HashMap<NodeId, V, BuildHasherDefault<NodeHasher>>;
type NodeSet = HashSet<NodeId, BuildHasherDefault<NodeHasher>>;

/// Every write hashes several ids. They come from the arena and never from input, so one
/// multiplication can stand in for the standard hasher, which is slow in order to resist attacks.
#[derive(Default)]
pub(super) struct NodeHasher(u64);

impl Hasher for NodeHasher {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.write_u64(byte.into());
        }
    }

    fn write_u64(&mut self, number: u64) {
        self.0 = (self.0 ^ number).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// The line of the user's code that created a node, for messages.
pub(crate) type Created = &'static Location<'static>;

/// Held for bookkeeping only, never across users' closures.
static GRAPH: LazyLock<Mutex<Graph>> = LazyLock::new(Mutex::default);

pub(super) fn graph() -> MutexGuard<'static, Graph> {
    GRAPH.lock()
}

#[derive(Default)]
pub(super) struct Graph {
    pub nodes: SlotMap<NodeId, Node>,
    /// Rises with every change of any signal.
    pub changes: u64,
    /// The threads that are writing, in the order of their arrival.
    pub writers: Vec<Writer>,
    /// One for each thread that is in a memo, an effect or a `batch`.
    pub snapshots: Vec<Snapshot>,
}

pub(super) struct Node {
    pub kind: Kind,
    /// Rises whenever the node's value changes.
    pub version: u64,
    /// A source may have changed. The observers of a stale node are stale too.
    pub stale: bool,
    /// What it read when it last ran.
    pub sources: Vec<Source>,
    /// The nodes that have this one as a source.
    observers: NodeSet,
}

pub(super) enum Kind {
    Place(Place),
    Memo(MemoNode),
    Effect(EffectNode),
    Watcher(Waker),
}

/// A signal or a part of one. A part has a node of its own so that it can have its own observers.
pub(super) struct Place {
    pub path: Arc<LensPath>,
    pub parts: HashMap<Segment, NodeId>,
    /// Only the outermost place holds the value.
    pub cell: Option<Cell>,
}

/// The value of a whole signal.
pub(super) struct Cell {
    pub value: Shared,
    pub access: Access,
    pub persistence: Option<Arc<dyn Persistence>>,
    /// Is told when a value that is not stored changes, since it can then no longer be resumed.
    pub owner: Option<Weak<dyn Owner>>,
    /// The transaction that created the signal, whose writes are only initialisation.
    pub created_in: Option<u64>,
}

/// A node as it was when it was read.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Source {
    pub id: NodeId,
    pub version: u64,
}

/// The effects that a commit has yet to run, and the futures that it has yet to wake.
#[derive(Default)]
pub(super) struct Stale {
    /// By order of creation, so that an outer effect runs before those that it owns.
    pub effects: BTreeMap<u64, NodeId>,
    pub wakers: Vec<Waker>,
}

impl Node {
    pub fn new(kind: Kind) -> Self {
        let stale = matches!(kind, Kind::Memo(_) | Kind::Effect(_));
        Self { kind, version: 0, stale, sources: Vec::new(), observers: NodeSet::default() }
    }
}

impl Graph {
    pub fn place(&mut self, id: NodeId) -> Option<&mut Place> {
        match &mut self.nodes.get_mut(id)?.kind {
            Kind::Place(place) => Some(place),
            _ => None,
        }
    }

    pub fn cell(&mut self, id: NodeId) -> Option<&mut Cell> {
        self.place(id)?.cell.as_mut()
    }

    pub fn version(&self, id: NodeId) -> Option<u64> {
        self.nodes.get(id).map(|node| node.version)
    }

    /// Whether any of `nodes` is a place that `matches`, or a memo that was computed from one.
    pub fn depends_on(
        &self,
        nodes: impl IntoIterator<Item = NodeId>,
        matches: impl Fn(&LensPath) -> bool,
    ) -> bool {
        let mut pending = Vec::from_iter(nodes);
        let mut seen = NodeSet::default();
        while let Some(id) = pending.pop() {
            let Some(node) = self.nodes.get(id) else { continue };
            if let Kind::Place(place) = &node.kind {
                if matches(&place.path) {
                    return true;
                }
            } else if seen.insert(id) {
                pending.extend(node.sources.iter().map(|source| source.id));
            }
        }
        false
    }

    /// Whether `source` has changed since it was read, or is a memo that may have.
    fn may_have_changed(&self, source: &Source) -> bool {
        self.nodes.get(source.id).is_some_and(|node| node.stale || node.version != source.version)
    }

    /// Replaces an observer's sources. It is left stale if one has changed since it was read.
    pub fn link(&mut self, observer: NodeId, mut sources: Vec<Source>) {
        if !self.nodes.contains_key(observer) {
            return;
        }
        self.unlink(observer);
        let mut stale = false;
        sources.retain(|source| {
            stale |= self.may_have_changed(source);
            // Sources that have been disposed of, and repeats, are left out.
            match self.nodes.get_mut(source.id) {
                Some(node) => node.observers.insert(observer),
                None => false,
            }
        });
        let node = &mut self.nodes[observer];
        node.sources = sources;
        node.stale = stale;
    }

    fn unlink(&mut self, observer: NodeId) {
        for source in std::mem::take(&mut self.nodes[observer].sources) {
            if let Some(node) = self.nodes.get_mut(source.id) {
                node.observers.remove(&observer);
                // Iterating takes time in proportion to the capacity, and every write iterates.
                if node.observers.capacity() > 8 * node.observers.len() + 16 {
                    node.observers.shrink_to(2 * node.observers.len());
                }
            }
        }
    }

    /// Records that `id` has a new value, and marks everything downstream of it as stale.
    pub fn mark_changed(&mut self, id: NodeId, stale: &mut Stale) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        node.version += 1;
        self.changes += 1;
        let mut pending: Vec<NodeId> = node.observers.iter().copied().collect();
        while let Some(id) = pending.pop() {
            let node = &mut self.nodes[id];
            if node.stale {
                continue;
            }
            node.stale = true;
            match &node.kind {
                Kind::Effect(effect) => {
                    stale.effects.insert(effect.order, id);
                }
                Kind::Watcher(waker) => stale.wakers.push(waker.clone()),
                Kind::Memo(_) | Kind::Place(_) => pending.extend(&node.observers),
            }
        }
    }
}

/// Removes nodes and their parts. Their values are dropped outside the lock.
pub(super) fn remove(mut ids: Vec<NodeId>) {
    let mut removed = Vec::with_capacity(ids.len());
    let mut graph = graph();
    while let Some(id) = ids.pop() {
        if graph.nodes.contains_key(id) {
            graph.unlink(id);
            if let Some(place) = graph.place(id) {
                ids.extend(place.parts.values());
            }
            removed.push(graph.nodes.remove(id));
        }
    }
    drop(graph);
}

/// Whether any of `sources` has a new value, bringing memos up to date to find out.
pub(super) fn any_changed(sources: &[Source]) -> bool {
    for source in sources {
        if let Some(version) = memo::refresh(source.id)
            && version != source.version
        {
            return true;
        }
    }
    false
}

/// Whether a stale observer must run again. If not, it is clean afterwards.
pub(super) fn is_outdated(observer: NodeId) -> bool {
    let sources = match graph().nodes.get(observer) {
        Some(node) if node.stale => node.sources.clone(),
        _ => return false,
    };
    if any_changed(&sources) {
        return true;
    }
    // A write passes over an observer that is already stale, so one that another thread has made
    // during the check above would go unnoticed.
    let mut graph = graph();
    let Some(node) = graph.nodes.get(observer) else { return false };
    if node.sources.iter().any(|source| graph.may_have_changed(source)) {
        return true;
    }
    graph.nodes[observer].stale = false;
    false
}
