//! Ties signals, and `Db` handles, to the journal.

mod keys;
mod live;
mod persisted;
mod remembered;
mod signal;
mod signal_set;

pub(crate) use self::keys::write_keys;
pub(crate) use self::live::LiveRun;
pub use self::live::use_db;
pub use self::persisted::{create_persisted, create_persisted_store};
pub use self::remembered::create_remembered;
pub use self::signal::{SignalData, create_signal, create_store, create_transient};
pub(crate) use self::signal_set::{adopt_signals_above, note_build};
