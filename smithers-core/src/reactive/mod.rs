//! Signals, stores, memos and effects. Nothing here knows about tokio or the database.
//!
//! # The graph
//!
//! Every signal, memo, effect and watcher is a node in one arena ([`graph`]), so handles are `Copy`
//! and work on any thread. The arena's mutex is held for bookkeeping only. While a memo or an
//! effect runs, each read is noted in [`ambient`] with the node's version. Those nodes become its
//! *sources*, and it becomes their *observer*.
//!
//! # A write
//!
//! Take a signal `n`, a memo `even` of it, and an effect that prints `even`. Then `n.set(3)`:
//!
//! 1. Adds an edit to the current [`Transaction`], where only its author can see it. A callback or
//!    a `batch` has one transaction for all its writes. A write on its own gets a new one.
//! 2. The [`commit`] applies the edits and raises the version of `n`. It marks all that is
//!    downstream as *stale*, meaning "may have changed", and queues the effects among them.
//! 3. Each queued effect compares its sources' versions with those that it read. That computes
//!    `even` again, whose version rises only if its value differs. If no version has risen, the
//!    effect does not run. If it does run, its writes join the commit, as from step 2.
//! 4. If an effect fails, the edits are undone. Otherwise storage is given the [`Deferred`] writes.
//! 5. The stale watchers are woken, which is how the scheduler learns of the change.
//!
//! # Threads
//!
//! No lock is held while an effect, a memo, a `batch` or an `update` runs. [`writer`] keeps threads
//! from losing each other's writes, and [`snapshot`] keeps them from seeing half of a commit.

mod ambient;
mod apply;
mod collections;
mod commit;
mod effect;
mod graph;
mod handle;
mod lens;
mod memo;
mod owner;
mod returned;
mod signal;
mod snapshot;
mod transaction;
mod watcher;
mod writer;

pub use ambient::untrack;
pub use collections::StoreMap;
pub use effect::{Effect, Mounted, create_effect, on_mount};
pub use lens::Encode;
pub use memo::{Memo, create_memo};
pub use owner::{on_cleanup, provide_context, use_context};
pub use returned::{Async, Plain, Returned};
pub use signal::{ReadSignal, Signal, SignalValue, Store, WriteSignal};
pub use transaction::batch;

pub(crate) use ambient::{catch, detached, owner, raise, read_only, transaction, with_owner};
pub(crate) use commit::between_commits;
pub(crate) use graph::Created;
pub(crate) use handle::{Handle, Persistence, Written};
pub(crate) use lens::{Shared, field_encoder};
pub(crate) use owner::{Background, Owner, Scope};
use transaction::atomically;
pub(crate) use transaction::{Deferred, Transaction, try_atomically};
pub(crate) use watcher::{Reads, Watcher, track};
pub(crate) use writer::reserve_key;
