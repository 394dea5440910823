//! Counting the failures that were caught.

use crate::sqlite::{Connection, ExecutionNo, args};
use crate::{Result, Seq};

/// The name of the fact whose value is how many failures its parent caught.
#[doc(hidden)]
pub const CAUGHT_FAILURES: &str = "caught failures";

pub(crate) fn count(connection: &mut Connection, number: ExecutionNo, since: Seq) -> Result<u64> {
    // SQLite uses a partial index only if the query repeats its condition word for word.
    let count = connection.scalar(
        "SELECT coalesce(sum(CAST(value AS INTEGER)), 0)
         FROM smithers_nodes INDEXED BY smithers_nodes_caught
         WHERE kind = 8 AND label = 'caught failures' AND slot BETWEEN ? AND ?",
        args![number.slot(since), number.last_slot()],
    )?;
    Ok(count.unwrap_or_default())
}
