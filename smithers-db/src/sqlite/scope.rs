//! How an execution and a moment become one row id.

use crate::Seq;

const SEQ_BITS: u32 = 40;
const LAST_SEQ: Seq = (1 << SEQ_BITS) - 1;

/// An execution's number, which is the high bits of each of its rows' `slot`.
///
/// An integer key keeps an execution's rows together and in order with no second index. A
/// `WITHOUT ROWID` key would too, but there every row over 1 KB takes a page of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scope(pub i64);

impl Scope {
    /// Stands for an execution that has written nothing: numbers start from 1.
    pub const EMPTY: Self = Self(0);

    /// No id from a caller can reach another execution's rows.
    pub fn slot(self, seq: Seq) -> i64 {
        (self.0 << SEQ_BITS) | seq.clamp(0, LAST_SEQ)
    }

    pub fn first(self) -> i64 {
        self.slot(0)
    }

    pub fn last(self) -> i64 {
        self.slot(LAST_SEQ)
    }

    pub fn seq(slot: i64) -> Seq {
        slot & LAST_SEQ
    }
}
