//! The only writer of the journal.
//!
//! A [`Session`] gathers writes in memory, and [`host`] commits them between two polls of the
//! workflow. So whatever happens with no `await` in between is on disk together or not at all.

mod align;
mod fact;
mod host;
mod idle;
mod inbox;
mod keys;
mod live;
mod persisted;
mod pump;
mod record;
mod resume;
mod session;
mod signal;
mod signal_set;
mod summary;
mod tasks;

pub use fact::Fact;
pub use persisted::{create_persisted, create_persisted_store};
pub use signal::{SignalData, create_signal, create_store, create_transient};

pub(crate) use align::{Outline, align, notice_edit, outline};
pub(crate) use fact::Facts;
pub(crate) use host::host;
pub(crate) use idle::Idler;
pub(crate) use record::Record;
pub(crate) use resume::distrust;
pub(crate) use session::Session;
pub(crate) use signal_set::{NodeSignals, StoredSignals};
