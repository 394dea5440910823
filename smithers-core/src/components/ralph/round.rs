//! What an iteration passes to the next.

use serde::{Deserialize, Serialize};
use smithers_db::NodeRow;

/// It is stored as the iteration's detail, since a resume reads back only the newest iteration.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Round {
    #[serde(skip)]
    pub number: u32,
    /// Iterations begun in the whole execution.
    pub total: u64,
    /// Granted beyond `max_iterations`.
    #[serde(skip_serializing_if = "is_zero")]
    pub extra: u32,
    /// How many iterations before this one changed nothing, and the files as this one found them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall: Option<(u32, String)>,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Round {
    pub fn of(row: &NodeRow) -> Self {
        let detail = row.detail.as_ref().and_then(|detail| serde_json::from_str(detail).ok());
        Self { number: row.position, ..detail.unwrap_or_default() }
    }
}

/// How many iterations the execution had begun by the one in this row.
pub(crate) fn iterations_begun(row: &NodeRow) -> u64 {
    Round::of(row).total
}
