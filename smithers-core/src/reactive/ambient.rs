//! What the code that is running on this thread belongs to, and what it may do.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread::LocalKey;

use super::graph::{NodeId, Source};
use super::{Owner, Transaction};

type Slot<T> = LocalKey<RefCell<T>>;

thread_local! {
    static OWNER: RefCell<Option<Arc<dyn Owner>>> = const { RefCell::new(None) };
    static TRANSACTION: RefCell<Option<Arc<Transaction>>> = const { RefCell::new(None) };
    static READS: RefCell<Option<Vec<Source>>> = const { RefCell::new(None) };
    static READ_ONLY: RefCell<Option<&'static str>> = const { RefCell::new(None) };
    static DEPTH: RefCell<usize> = const { RefCell::new(0) };
    static RELAYS: RefCell<u32> = const { RefCell::new(0) };
    static BUSY: RefCell<Vec<NodeId>> = const { RefCell::new(Vec::new()) };
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Lends `value` to the slot while `body` runs, and takes it back even after a panic.
fn lend<T, R>(slot: &'static Slot<T>, value: &mut T, body: impl FnOnce() -> R) -> R {
    let mut swap = || slot.with_borrow_mut(|held| std::mem::swap(held, value));
    swap();
    let _restore = OnDrop(swap);
    body()
}

pub(crate) fn owner() -> Option<Arc<dyn Owner>> {
    OWNER.with_borrow(Clone::clone)
}

pub(crate) fn with_owner<R>(mut owner: Option<Arc<dyn Owner>>, body: impl FnOnce() -> R) -> R {
    lend(&OWNER, &mut owner, body)
}

pub(crate) fn transaction() -> Option<Arc<Transaction>> {
    TRANSACTION.with_borrow(Clone::clone)
}

pub(super) fn with_transaction<R>(
    mut transaction: Option<Arc<Transaction>>,
    body: impl FnOnce() -> R,
) -> R {
    lend(&TRANSACTION, &mut transaction, body)
}

/// Runs `body` with writes forbidden. `place` completes "was written in …".
pub(crate) fn read_only<R>(place: &'static str, body: impl FnOnce() -> R) -> R {
    lend(&READ_ONLY, &mut Some(place), body)
}

pub(super) fn read_only_place() -> Option<&'static str> {
    READ_ONLY.with_borrow(|place| *place)
}

/// Runs `body` outside the caller's transaction, tracking and restrictions.
pub(crate) fn detached<R>(body: impl FnOnce() -> R) -> R {
    with_transaction(None, || untrack(|| lend(&READ_ONLY, &mut None, body)))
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
    lend(&READS, &mut None, body)
}

pub(super) fn collect_reads<R>(body: impl FnOnce() -> R) -> (R, Vec<Source>) {
    let mut reads = Some(Vec::new());
    let result = lend(&READS, &mut reads, body);
    (result, reads.unwrap_or_default())
}

pub(super) fn note_read(source: Source) {
    READS.with_borrow_mut(|reads| match reads {
        Some(reads) if reads.last() != Some(&source) => reads.push(source),
        _ => {}
    });
}

/// Marks `id` as being updated or computed while `body` runs.
pub(super) fn while_busy<R>(id: NodeId, body: impl FnOnce() -> R) -> R {
    BUSY.with_borrow_mut(|busy| busy.push(id));
    let _restore = OnDrop(|| BUSY.with_borrow_mut(|busy| _ = busy.pop()));
    body()
}

/// Runs `body` one memo deeper, and tells it how deep that is.
pub(super) fn deeper<R>(body: impl FnOnce(usize) -> R) -> R {
    let depth = DEPTH.with_borrow(|depth| depth + 1);
    lend(&DEPTH, &mut { depth }, || body(depth))
}

/// How many `async` effects, each set off by the last, led to the code that is running.
pub(super) fn relays() -> u32 {
    RELAYS.with_borrow(|relays| *relays)
}

pub(super) fn with_relays<R>(mut relays: u32, body: impl FnOnce() -> R) -> R {
    lend(&RELAYS, &mut relays, body)
}

pub(super) fn is_busy(id: NodeId) -> bool {
    BUSY.with_borrow(|busy| busy.contains(&id))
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
    match payload.downcast::<anyhow::Error>() {
        Ok(raised) => *raised,
        Err(payload) => {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
            crate::Failure::panic(text.unwrap_or("no message")).into()
        }
    }
}
