//! Signals, stores, memos and effects. Nothing here knows about tokio or the database.
//!
//! All nodes live in one arena, so handles are `Copy` and work on any thread. A write marks what
//! depends on it as stale; a stale node then compares its sources' versions before it runs again.
//! Every write goes through a [`Transaction`], which is what isolates a callback.

mod ambient;
mod collections;
mod commit;
mod effect;
mod graph;
mod handle;
mod memo;
mod owner;
mod route;
mod signal;
mod snapshot;
mod transaction;
mod watcher;
mod writer;

pub use ambient::untrack;
pub use collections::StoreMap;
pub use effect::{Effect, Mounted, create_effect, on_mount};
pub use memo::{Memo, create_memo};
pub use owner::{on_cleanup, provide_context, use_context};
pub use route::Encode;
pub use signal::{ReadSignal, Signal, SignalValue, Store, WriteSignal, create_transient};
pub use transaction::batch;

pub(crate) use ambient::{catch, detached, owner, raise, read_only, transaction, with_owner};
pub(crate) use commit::between_commits;
pub(crate) use graph::Created;
pub(crate) use handle::{Backing, Handle, Written};
pub(crate) use owner::{Background, Owner, Scope};
pub(crate) use route::{Mirrored, Shared, Step as MirrorStep, Write, field_encoder};
use transaction::atomically;
pub(crate) use transaction::{Deferred, Transaction, try_atomically};
pub(crate) use watcher::{Reads, Watcher, track};
pub(crate) use writer::reserve_key;
