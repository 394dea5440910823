//! What the code that is running on this thread belongs to, and what it may do.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::graph::{NodeId, Source};
use super::snapshot::SnapshotId;
use super::writer::WriterId;
use super::{Owner, Transaction};

/// Each field is set for the length of one closure, and then gets its earlier value back.
struct Ambient {
    /// Disposes of the signals, memos and effects that are created now.
    owner: Option<Arc<dyn Owner>>,
    /// Collects the writes that are made now.
    transaction: Option<Arc<Transaction>>,
    /// Set while this thread is in a `set`, an `update`, a `batch` or a commit.
    writer: Option<WriterId>,
    /// Set while this thread is in a memo, an effect or a `batch`.
    snapshot: Option<SnapshotId>,
    /// What has been read so far, if something is subscribing to it.
    reads: Option<Vec<Source>>,
    /// The kind of code that is running, if it may not write.
    read_only: Option<&'static str>,
    /// How many memos are being brought up to date, each for the one before.
    memo_depth: usize,
    /// How many `async` effects, each set off by the one before, led to this code.
    cascade_depth: u32,
    /// The signals whose `update` is running, and the memos that are being computed.
    busy: Vec<NodeId>,
}

thread_local! {
    static AMBIENT: RefCell<Ambient> = const {
        RefCell::new(Ambient {
            owner: None,
            transaction: None,
            writer: None,
            snapshot: None,
            reads: None,
            read_only: None,
            memo_depth: 0,
            cascade_depth: 0,
            busy: Vec::new(),
        })
    };
}

/// Calls its closure when it is dropped, and so also after a panic.
pub(super) struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Swaps `value` with one field while `body` runs, and swaps them back even after a panic.
fn with_field<T, R>(
    field: impl Fn(&mut Ambient) -> &mut T,
    value: &mut T,
    body: impl FnOnce() -> R,
) -> R {
    let mut swap = || AMBIENT.with_borrow_mut(|ambient| std::mem::swap(field(ambient), value));
    swap();
    let _restore = OnDrop(swap);
    body()
}

pub(crate) fn owner() -> Option<Arc<dyn Owner>> {
    AMBIENT.with_borrow(|ambient| ambient.owner.clone())
}

pub(crate) fn with_owner<R>(mut owner: Option<Arc<dyn Owner>>, body: impl FnOnce() -> R) -> R {
    with_field(|ambient| &mut ambient.owner, &mut owner, body)
}

pub(crate) fn transaction() -> Option<Arc<Transaction>> {
    AMBIENT.with_borrow(|ambient| ambient.transaction.clone())
}

pub(super) fn with_transaction<R>(
    mut transaction: Option<Arc<Transaction>>,
    body: impl FnOnce() -> R,
) -> R {
    with_field(|ambient| &mut ambient.transaction, &mut transaction, body)
}

pub(super) fn writer() -> Option<WriterId> {
    AMBIENT.with_borrow(|ambient| ambient.writer)
}

pub(super) fn with_writer<R>(writer: WriterId, body: impl FnOnce() -> R) -> R {
    with_field(|ambient| &mut ambient.writer, &mut Some(writer), body)
}

pub(super) fn snapshot() -> Option<SnapshotId> {
    AMBIENT.with_borrow(|ambient| ambient.snapshot)
}

pub(super) fn with_snapshot<R>(mut snapshot: Option<SnapshotId>, body: impl FnOnce() -> R) -> R {
    with_field(|ambient| &mut ambient.snapshot, &mut snapshot, body)
}

/// Runs `body` with writes forbidden. `place` completes "was written in …".
pub(crate) fn read_only<R>(place: &'static str, body: impl FnOnce() -> R) -> R {
    with_field(|ambient| &mut ambient.read_only, &mut Some(place), body)
}

pub(super) fn read_only_place() -> Option<&'static str> {
    AMBIENT.with_borrow(|ambient| ambient.read_only)
}

/// Runs `body` outside the caller's transaction, snapshot, tracking and restrictions.
pub(crate) fn detached<R>(body: impl FnOnce() -> R) -> R {
    let writable = || with_field(|ambient| &mut ambient.read_only, &mut None, body);
    with_transaction(None, || with_snapshot(None, || untrack(writable)))
}

/// Runs `body` without subscribing to the signals that it reads.
///
/// ```
/// # use smithers_core::*;
/// let (a, b) = (create_signal(1), create_signal(10));
/// let sum = create_memo(move || a.get() + untrack(|| b.get()));
/// assert_eq!(sum.get(), 11);
/// b.set(20);
/// assert_eq!(sum.get(), 11);
/// ```
pub fn untrack<R>(body: impl FnOnce() -> R) -> R {
    with_field(|ambient| &mut ambient.reads, &mut None, body)
}

/// Runs `body`, and also gives the signals and memos that it read.
pub(super) fn collect_reads<R>(body: impl FnOnce() -> R) -> (R, Vec<Source>) {
    let mut reads = Some(Vec::new());
    let result = with_field(|ambient| &mut ambient.reads, &mut reads, body);
    (result, reads.unwrap_or_default())
}

pub(super) fn note_read(source: Source) {
    AMBIENT.with_borrow_mut(|ambient| {
        if let Some(reads) = &mut ambient.reads
            && reads.last() != Some(&source)
        {
            reads.push(source);
        }
    });
}

/// Marks `id` as being updated or computed while `body` runs.
pub(super) fn while_busy<R>(id: NodeId, body: impl FnOnce() -> R) -> R {
    AMBIENT.with_borrow_mut(|ambient| ambient.busy.push(id));
    let _restore = OnDrop(|| {
        AMBIENT.with_borrow_mut(|ambient| ambient.busy.pop());
    });
    body()
}

pub(super) fn is_busy(id: NodeId) -> bool {
    AMBIENT.with_borrow(|ambient| ambient.busy.contains(&id))
}

pub(super) fn memo_depth() -> usize {
    AMBIENT.with_borrow(|ambient| ambient.memo_depth)
}

pub(super) fn with_memo_depth<R>(mut depth: usize, body: impl FnOnce() -> R) -> R {
    with_field(|ambient| &mut ambient.memo_depth, &mut depth, body)
}

pub(super) fn cascade_depth() -> u32 {
    AMBIENT.with_borrow(|ambient| ambient.cascade_depth)
}

pub(super) fn with_cascade_depth<R>(mut depth: u32, body: impl FnOnce() -> R) -> R {
    with_field(|ambient| &mut ambient.cascade_depth, &mut depth, body)
}

/// Reports misuse from a method that has no `Result` to return.
///
/// In a run the node catches the error and fails with it, so the panic hook is left out.
#[track_caller]
pub(crate) fn raise(error: anyhow::Error) -> ! {
    match owner() {
        Some(_) => resume_unwind(Box::new(error)),
        None => panic!("{error:#}"),
    }
}

/// Turns a panic or a [`raise`] in `body` into an error.
pub(crate) fn catch<R>(body: impl FnOnce() -> R) -> anyhow::Result<R> {
    catch_unwind(AssertUnwindSafe(body)).map_err(describe)
}

fn describe(payload: Box<dyn Any + Send>) -> anyhow::Error {
    let payload = match payload.downcast::<anyhow::Error>() {
        Ok(raised) => return *raised,
        Err(payload) => payload,
    };
    let message = if let Some(text) = payload.downcast_ref::<String>() {
        text.as_str()
    } else if let Some(text) = payload.downcast_ref::<&str>() {
        text
    } else {
        "no message"
    };
    crate::failure::Failure::panic(message).into()
}
