//! Counting the failures that were caught.

use crate::sqlite::{Connection, ExecutionNo, args};
use crate::{Result, Seq};

/// The name of the fact whose value is how many failures its parent caught.
#[doc(hidden)]
pub const CAUGHT_FAILURES: &str = "caught failures";

/// The query for how many were caught between the slots `?1` and `?2`.
macro_rules! select_count {
    () => {
        // SQLite uses a partial index only if the query repeats its condition word for word.
        "SELECT coalesce(sum(CAST(value AS INTEGER)), 0)
         FROM smithers_nodes INDEXED BY smithers_nodes_caught
         WHERE kind = 8 AND label = 'caught failures' AND slot BETWEEN ?1 AND ?2"
    };
}
pub(crate) use select_count;

pub(crate) fn count(connection: &mut Connection, number: ExecutionNo, since: Seq) -> Result<u64> {
    let count =
        connection.scalar(select_count!(), args![number.slot(since), number.last_slot()])?;
    Ok(count.unwrap_or_default())
}
