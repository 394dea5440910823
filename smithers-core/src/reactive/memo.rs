//! Derived values, computed when read and kept until a source changes.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use anyhow::anyhow;

use super::graph::{self, Created, Kind, Node, NodeId, Source, exclusively, graph};
use super::{Owner, Shared, SignalValue, Transaction, ambient, raise};

/// Each memo in a chain is computed on the stack of the next, which this keeps from overflowing.
const MAX_DEPTH: usize = 200;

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
    let (created, owner) = (Location::caller(), ambient::owner());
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

fn node(id: NodeId) -> Option<(MemoNode, u64)> {
    match graph().nodes.get(id)? {
        Node { kind: Kind::Memo(memo), version, .. } => Some((memo.clone(), *version)),
        _ => None,
    }
}

fn read(id: NodeId) -> Option<Shared> {
    refresh(id);
    let (memo, version) = node(id)?;
    ambient::note_read(Source { id, version });
    match ambient::transaction() {
        Some(view) if view.past().is_some() || reads_drafts(id, &view) => {
            Some(exclusively(|| memo.value_in(id, &view)))
        }
        _ => memo.value,
    }
}

/// Whether the memo depends on a signal that `transaction` has written.
fn reads_drafts(id: NodeId, transaction: &Transaction) -> bool {
    transaction.drafts(|drafts| {
        if drafts.cells.is_empty() || drafts.memos.contains_key(&id) {
            return !drafts.cells.is_empty();
        }
        let graph = graph();
        let (mut pending, mut seen) = (vec![id], HashSet::new());
        while let Some(id) = pending.pop() {
            let Some(node) = graph.nodes.get(id).filter(|_| seen.insert(id)) else { continue };
            if matches!(&node.kind, Kind::Place(p) if drafts.cells.contains_key(&p.route.cell)) {
                return true;
            }
            pending.extend(node.sources.iter().map(|source| source.id));
        }
        false
    })
}

/// Brings a memo up to date with what is committed. Any other node is left alone.
pub(super) fn refresh(id: NodeId) {
    let stale = || graph().nodes.get(id).is_some_and(|node| node.stale);
    if !stale() {
        return;
    }
    exclusively(|| {
        let Some((memo, _)) = node(id) else { return };
        if memo.value.is_some() && !memo.nested(|| graph::is_outdated(id)) {
            return;
        }
        let (value, sources) =
            ambient::with_transaction(None, || ambient::collect_reads(|| memo.evaluate(id)));
        let changed = memo.value.as_ref().is_none_or(|old| !old.same(&*value));
        let mut graph = graph();
        graph.link(id, sources);
        if let Some(Node { kind: Kind::Memo(memo), version, .. }) = graph.nodes.get_mut(id) {
            memo.value = Some(value);
            *version += u64::from(changed);
        }
    });
}

impl MemoNode {
    /// The value as a transaction sees it, which is kept until either side writes.
    fn value_in(&self, id: NodeId, view: &Transaction) -> Shared {
        let changes = graph().changes;
        let known = view.drafts(|drafts| drafts.memos.get(&id).cloned());
        if let Some((_, value)) = known.filter(|(then, _)| *then == changes) {
            return value;
        }
        let value = super::untrack(|| self.evaluate(id));
        view.drafts(|drafts| drafts.memos.insert(id, (changes, Arc::clone(&value))));
        value
    }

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
        if ambient::is_busy(id) {
            raise(anyhow!("the memo created at {} depends on itself", self.created));
        }
        ambient::with_owner(self.owner.clone(), || {
            self.nested(|| ambient::while_busy(id, || ambient::read_only("a memo", &*self.compute)))
        })
    }
}
