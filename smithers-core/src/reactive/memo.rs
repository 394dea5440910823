//! Derived values, computed when read and kept until a source changes.

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use anyhow::anyhow;

use super::graph::{self, Created, Kind, Node, NodeId, Source, graph};
use super::snapshot::{OUTDATED, with_snapshot};
use super::{Owner, Shared, SignalValue, Transaction, ambient, raise};

/// Each memo in a chain is computed on the stack of the next, which this keeps from overflowing.
const MAX_DEPTH: usize = 200;

/// Each thread that reads a stale memo computes it. So a memo that waits for a thread which reads
/// that same memo would start threads without end.
const MAX_THREADS: usize = 1000;

/// A value derived from signals. See [`create_memo`].
pub struct Memo<T> {
    id: NodeId,
    created: Created,
    value: PhantomData<fn() -> T>,
}

#[derive(Clone)]
pub(super) struct MemoNode {
    compute: Arc<dyn Fn() -> Shared + Send + Sync>,
    owner: Option<Arc<dyn Owner>>,
    created: Created,
    value: Option<Shared>,
}

/// Derives a value from signals. Its readers wake only when the result differs.
///
/// ```
/// # use smithers_core::*;
/// let attempts = create_signal(1);
/// let has_retried = create_memo(move || attempts.get() > 1);
/// attempts.set(2);
/// assert!(has_retried.get());
/// ```
#[track_caller]
pub fn create_memo<T: SignalValue>(compute: impl Fn() -> T + Send + Sync + 'static) -> Memo<T> {
    let created = Location::caller();
    let owner = ambient::owner();
    let compute = Arc::new(move || Arc::new(compute()) as Shared);
    let node = MemoNode { compute, owner: owner.clone(), created, value: None };
    let id = graph().nodes.insert(Node::new(Kind::Memo(node)));
    if let Some(owner) = owner {
        owner.scope().adopt(id);
    }
    Memo { id, created, value: PhantomData }
}

impl<T: SignalValue> Memo<T> {
    /// A copy of the value.
    #[track_caller]
    pub fn get(&self) -> T {
        self.with(T::clone)
    }

    /// Looks at the value without copying it.
    #[track_caller]
    pub fn with<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        match read(self.id) {
            Some(value) => look(value.get()),
            None => raise(anyhow!(
                "the memo created at {} was used after its component ended; \
                 create it further up the tree",
                self.created
            )),
        }
    }
}

fn node(id: NodeId) -> Option<MemoNode> {
    match &graph().nodes.get(id)?.kind {
        Kind::Memo(memo) => Some(memo.clone()),
        _ => None,
    }
}

/// The value as the running code sees it, or `None` if the memo has been disposed of.
fn read(id: NodeId) -> Option<Shared> {
    let (value, version) = committed(id)?;
    ambient::note_read(Source { id, version });
    if let Some(transaction) = ambient::transaction()
        && differs_in(&transaction, id, version)
    {
        let memo = node(id)?;
        return Some(with_snapshot(Some(id), || memo.value_in(id, &transaction)));
    }
    Some(value)
}

/// Whether `transaction` may see another value of the memo than the committed one.
fn differs_in(transaction: &Transaction, id: NodeId, version: u64) -> bool {
    if transaction.past().is_some() {
        return true;
    }
    transaction.drafts(|drafts| {
        if drafts.cells.is_empty() {
            return false;
        }
        // The graph does not know the sources of a value that came from a frozen snapshot.
        version == OUTDATED
            || drafts.memos.contains_key(&id)
            || graph().depends_on([id], |path| drafts.cells.contains_key(&path.cell))
    })
}

/// The version of any node. A memo is brought up to date first.
pub(super) fn refresh(id: NodeId) -> Option<u64> {
    match graph().nodes.get(id)? {
        Node { kind: Kind::Memo(_), stale: true, .. } => {}
        node => return Some(node.version),
    }
    let (_, version) = committed(id)?;
    Some(version)
}

/// The value and its version, leaving aside the current transaction's writes.
fn committed(id: NodeId) -> Option<(Shared, u64)> {
    if let Some(found) = cached(id) {
        return Some(found);
    }
    let memo = node(id)?;
    with_snapshot(Some(id), || {
        if memo.value.is_some()
            && !memo.nested(|| graph::is_outdated(id))
            && let Some(found) = cached(id)
        {
            return Some(found);
        }
        let (value, sources) =
            ambient::with_transaction(None, || ambient::collect_reads(|| memo.evaluate(id)));
        store(id, value, sources)
    })
}

/// The value and its version, if they are known without computing anything.
fn cached(id: NodeId) -> Option<(Shared, u64)> {
    let mut graph = graph();
    if let Some(frozen) = graph.frozen_values() {
        return Some((Arc::clone(frozen.get(&id)?), OUTDATED));
    }
    let Node { kind: Kind::Memo(memo), stale: false, version, .. } = graph.nodes.get(id)? else {
        return None;
    };
    let version = *version;
    let value = memo.value.clone()?;
    graph.record_read(Source { id, version });
    Some((value, version))
}

/// Keeps a value that has just been computed, and gives it back with its version.
fn store(id: NodeId, value: Shared, sources: Vec<Source>) -> Option<(Shared, u64)> {
    let mut graph = graph();
    if let Some(frozen) = graph.frozen_values() {
        // It comes from values that have since been replaced, so it is of no use to other threads.
        frozen.insert(id, Arc::clone(&value));
        return Some((value, OUTDATED));
    }
    let Node { kind: Kind::Memo(memo), stale, version, .. } = graph.nodes.get_mut(id)? else {
        return None;
    };
    if !*stale {
        // Another thread was quicker, and its readers have subscribed to its value.
        return Some((memo.value.clone()?, *version));
    }
    if memo.value.as_ref().is_none_or(|old| !old.same(&*value)) {
        *version += 1;
    }
    let version = *version;
    let replaced = memo.value.replace(Arc::clone(&value));
    graph.link(id, sources);
    // Dropping a value runs a user's code, which may need the graph.
    drop(graph);
    drop(replaced);
    Some((value, version))
}

impl MemoNode {
    /// The value as a transaction sees it, which is kept until it or anyone else writes.
    fn value_in(&self, id: NodeId, transaction: &Transaction) -> Shared {
        let changes = graph().changes;
        let known = transaction.drafts(|drafts| drafts.memos.get(&id).cloned());
        if let Some((changes_then, value)) = known
            && changes_then == changes
        {
            return value;
        }
        let value = super::untrack(|| self.evaluate(id));
        transaction.drafts(|drafts| drafts.memos.insert(id, (changes, Arc::clone(&value))));
        value
    }

    /// Runs `body` one level deeper in a chain of memos.
    fn nested<R>(&self, body: impl FnOnce() -> R) -> R {
        let depth = ambient::memo_depth() + 1;
        if depth > MAX_DEPTH {
            raise(anyhow!(
                "the memo created at {} is in a chain of memos more than {MAX_DEPTH} deep; \
                 compute the chain in one memo",
                self.created
            ));
        }
        ambient::with_memo_depth(depth, body)
    }

    fn evaluate(&self, id: NodeId) -> Shared {
        let threads = graph().snapshots.iter().filter(|snapshot| snapshot.memo == Some(id)).count();
        if ambient::is_busy(id) || threads > MAX_THREADS {
            raise(anyhow!("the memo created at {} depends on itself", self.created));
        }
        ambient::with_owner(self.owner.clone(), || {
            self.nested(|| ambient::while_busy(id, || ambient::read_only("a memo", &*self.compute)))
        })
    }
}
