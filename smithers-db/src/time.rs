//! The wall clock, which is stored as whole milliseconds.

use jiff::Timestamp;

use crate::Millis;

/// The present moment.
pub fn now() -> Millis {
    Timestamp::now().as_millisecond()
}

pub(crate) fn timestamp(at: Millis) -> Timestamp {
    Timestamp::from_millisecond(at).unwrap_or_default()
}
