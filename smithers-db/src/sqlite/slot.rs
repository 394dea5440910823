//! Slots: the primary keys of nodes, tasks, transitions and reports.
//!
//! A slot holds an execution's number in its high bits and a [`Seq`] in the low 40. One integer
//! key keeps an execution's rows together and in order with no second index. A `WITHOUT ROWID`
//! key of two columns would too, but there every row over 1 KB takes a page of its own.

use crate::Seq;

const SEQ_BITS: u32 = 40;
const LAST_SEQ: Seq = (1 << SEQ_BITS) - 1;

/// The `number` of an execution's row, by which all other tables refer to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ExecutionNo(pub i64);

impl ExecutionNo {
    /// Stands for an execution that has written nothing. Real numbers start from 1.
    pub const EMPTY: Self = Self(0);

    /// The slot of the row with the id `seq`, clamped so that it cannot be another execution's.
    pub fn slot(self, seq: Seq) -> i64 {
        (self.0 << SEQ_BITS) | seq.clamp(0, LAST_SEQ)
    }

    pub fn first_slot(self) -> i64 {
        self.slot(0)
    }

    pub fn last_slot(self) -> i64 {
        self.slot(LAST_SEQ)
    }
}

/// The id that the row in `slot` has within its execution.
pub(crate) fn seq_of(slot: i64) -> Seq {
    slot & LAST_SEQ
}
