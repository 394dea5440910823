//! Writes that only their author can see until they commit.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::commit::StoredWrites;
use super::graph::{Created, NodeId, NodeMap, Source, graph};
use super::handle::Reading;
use super::lens::{Change, Edit, LensPath, Shared};
use super::snapshot::with_snapshot;
use super::{ambient, commit, raise, writer};

/// Past this many edits of one signal, a read copies the value once instead of scanning them.
const EDITS_WORTH_SCANNING: usize = 32;

/// Something for storage that happens only if its transaction commits.
pub(crate) trait Deferred: Any + Send {
    /// Keeps other threads from writing what this writes, until the commit has ended.
    fn reserve(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Refuses the commit if what this was computed from has changed.
    fn verify(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Does what may run a user's code, such as a `Serialize`. No lock is held yet.
    fn prepare(&mut self) {}

    /// `group` is shared by one commit's writes, for storage to name them by.
    fn publish(self: Box<Self>, group: &mut Option<i64>);
}

pub(crate) struct Transaction {
    id: u64,
    /// Persisted signals read as they were at this moment.
    past: Option<i64>,
    drafts: Mutex<Drafts>,
    /// `Some` while a component's body runs.
    on_mount: Mutex<Option<Vec<OnMount>>>,
}

pub(super) type OnMount = Box<dyn FnOnce() -> anyhow::Result<()> + Send>;

/// All that a transaction has done and not yet committed.
#[derive(Default)]
pub(super) struct Drafts {
    /// By the id of the whole signal.
    pub cells: NodeMap<Draft>,
    pub deferred: Vec<Box<dyn Deferred>>,
    pub expected: Vec<Expectation>,
    /// Effects created here, whose first run waits for the commit.
    pub effects: Vec<NodeId>,
    /// Memos as computed with these edits. Each is valid while `Graph::changes` has that number.
    pub memos: NodeMap<(u64, Shared)>,
}

/// The uncommitted edits of one signal.
#[derive(Default)]
pub(super) struct Draft {
    pub edits: Vec<Edit>,
    pub persisted: bool,
    /// The version of the value that the first edit was made to.
    pub base_version: Option<u64>,
    /// The value with the edits applied, once a read has needed it.
    whole: Option<Shared>,
}

impl Drafts {
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty() && self.deferred.is_empty() && self.effects.is_empty()
    }
}

/// The value that a write was computed from. The commit fails if it has changed by then.
pub(super) struct Expectation {
    pub source: Source,
    pub created: Created,
    pub read_by: ReadBy,
}

pub(super) enum ReadBy {
    Update,
    Batch,
}

impl Transaction {
    pub fn new(past: Option<i64>) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::with_id(NEXT.fetch_add(1, Ordering::Relaxed), past)
    }

    /// A transaction for a component's body, which gathers its `on_mount` calls.
    pub fn for_mount(past: Option<i64>) -> Arc<Self> {
        let transaction = Self::new(past);
        *transaction.on_mount.lock() = Some(Vec::new());
        transaction
    }

    pub(super) fn with_id(id: u64, past: Option<i64>) -> Arc<Self> {
        Arc::new(Self { id, past, drafts: Mutex::default(), on_mount: Mutex::default() })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn past(&self) -> Option<i64> {
        self.past
    }

    /// Runs `body` with its writes going to this transaction.
    pub fn enter<R>(self: &Arc<Self>, body: impl FnOnce() -> R) -> R {
        ambient::with_transaction(Some(Arc::clone(self)), body)
    }

    /// Makes the writes visible and runs their effects, all or nothing.
    pub fn commit(&self) -> anyhow::Result<()> {
        commit::commit(self.id, self.take(), StoredWrites::Apply)
    }

    /// Commits code that has run before: storage already has what it wrote there.
    pub fn commit_in_memory(&self) -> anyhow::Result<()> {
        commit::commit(self.id, self.take(), StoredWrites::Discard)
    }

    pub(super) fn take(&self) -> Drafts {
        std::mem::take(&mut *self.drafts.lock())
    }

    pub(super) fn drafts<R>(&self, use_them: impl FnOnce(&mut Drafts) -> R) -> R {
        use_them(&mut self.drafts.lock())
    }

    pub fn defer(&self, deferred: impl Deferred) {
        self.drafts.lock().deferred.push(Box::new(deferred));
    }

    /// Visits the deferred writes of one type, oldest first.
    pub fn each_deferred<D: Deferred>(&self, mut visit: impl FnMut(&D)) {
        for deferred in &self.drafts.lock().deferred {
            let deferred: &dyn Any = &**deferred;
            if let Some(deferred) = deferred.downcast_ref() {
                visit(deferred);
            }
        }
    }

    pub(super) fn expect(&self, expectation: Expectation) {
        if self.past.is_none() {
            self.drafts.lock().expected.push(expectation);
        }
    }

    /// Drops the copy of a signal that was made for reading, if the signal has changed under it.
    pub(super) fn catch_up(&self, signal: NodeId) {
        if let Some(draft) = self.drafts.lock().cells.get_mut(&signal)
            && draft.base_version != graph().version(signal)
        {
            draft.whole = None;
        }
    }

    /// Has the commit check each value that this thread has both read and replaced.
    fn expect_what_was_read(&self) {
        let reads = graph().take_reads();
        if reads.is_empty() {
            return;
        }
        let drafts = &mut *self.drafts.lock();
        let mut replaced = NodeMap::default();
        for edit in drafts.cells.values().flat_map(|draft| &draft.edits) {
            if let Change::Replace(_) = edit.change {
                replaced.insert(edit.path.id, edit.path.created);
            }
        }
        // An `update` starts from the newest value, whatever was read before it.
        for expected in &drafts.expected {
            replaced.remove(&expected.source.id);
        }
        for source in reads {
            if let Some(created) = replaced.remove(&source.id) {
                drafts.expected.push(Expectation { source, created, read_by: ReadBy::Batch });
            }
        }
    }

    /// Keeps `action` for the end of the body, or hands it back if no body is running.
    pub(super) fn after_body(&self, action: OnMount) -> Option<OnMount> {
        match &mut *self.on_mount.lock() {
            Some(actions) => {
                actions.push(action);
                None
            }
            None => Some(action),
        }
    }

    /// Runs what the body passed to `on_mount`.
    pub fn end_body(self: &Arc<Self>) -> anyhow::Result<()> {
        let actions = self.on_mount.lock().take().unwrap_or_default();
        for action in actions {
            self.enter(action)?;
        }
        Ok(())
    }

    /// Adds an edit. One that replaces the whole value makes the earlier ones needless.
    pub(super) fn push(&self, edit: Edit, persisted: bool) {
        let mut graph = graph();
        writer::take_turn(&mut graph, edit.path.cell);
        let base_version = graph.visible_version(edit.path.cell);
        drop(graph);

        let mut drafts = self.drafts.lock();
        drafts.memos.clear();
        let draft = drafts
            .cells
            .entry(edit.path.cell)
            .or_insert(Draft { base_version, ..Draft::default() });
        draft.persisted = persisted;
        if let Change::Replace(new) = &edit.change
            && edit.path.is_whole()
        {
            draft.edits.clear();
            draft.whole = Some(Arc::clone(new));
        } else if let Some(whole) = &mut draft.whole {
            edit.apply(whole);
        }
        draft.edits.push(edit);
    }

    /// A part of `base`, as it is with this transaction's edits.
    pub(super) fn view(&self, path: Arc<LensPath>, mut base: Shared) -> Reading {
        let mut drafts = self.drafts.lock();
        let Some(draft) = drafts.cells.get_mut(&path.cell) else {
            return Reading { root: base, path: Some(path) };
        };
        if draft.whole.is_none() && draft.edits.len() <= EDITS_WORTH_SCANNING {
            // No copy is needed if no edit touches the part, or if the last one replaced just it.
            match draft.edits.iter().rfind(|edit| edit.path.overlaps(&path)) {
                None => return Reading { root: base, path: Some(path) },
                Some(Edit { path: written, change: Change::Replace(new) })
                    if written.id == path.id =>
                {
                    return Reading { root: Arc::clone(new), path: None };
                }
                Some(_) => {}
            }
        }
        let whole = draft.whole.get_or_insert_with(|| {
            for edit in &draft.edits {
                edit.apply(&mut base);
            }
            base
        });
        Reading { root: Arc::clone(whole), path: Some(path) }
    }
}

/// Runs `body` in the current transaction, or else in one of its own that commits at once.
pub(crate) fn try_atomically<R>(body: impl FnOnce(&Transaction) -> R) -> anyhow::Result<R> {
    if let Some(transaction) = ambient::transaction() {
        return Ok(body(&transaction));
    }
    writer::as_writer(|| {
        let transaction = Transaction::new(None);
        let result = transaction.enter(|| body(&transaction));
        transaction.commit().map(|()| result)
    })
}

#[track_caller]
pub(super) fn atomically<R>(body: impl FnOnce(&Transaction) -> R) -> R {
    match try_atomically(body) {
        Ok(result) => result,
        Err(error) => raise(error),
    }
}

/// Makes several writes as one: effects run once, after the last. A callback is already a batch.
///
/// ```
/// # use smithers_core::*;
/// let (low, high) = (create_signal(0), create_signal(1));
/// create_effect(move || assert!(low.get() < high.get()));
/// batch(|| {
///     low.set(10);
///     high.set(11);
/// });
/// ```
#[track_caller]
pub fn batch<R>(writes: impl FnOnce() -> R) -> R {
    if ambient::transaction().is_some() {
        return writes();
    }
    atomically(|transaction| {
        with_snapshot(None, || {
            let result = writes();
            transaction.expect_what_was_read();
            result
        })
    })
}
