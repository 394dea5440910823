//! Every fact that a remote step stores. Their names and the JSON of their types are part of the
//! database's format.

use smithers_core::engine::Fact;

use super::record::AttemptRecord;
use super::relay::Cursor;

/// How far the attempt has come.
pub const RECORD: Fact<AttemptRecord> = Fact::new("remote");

/// The next event of the worker's to pass on.
pub const CURSOR: Fact<Cursor> = Fact::new("remote cursor");
