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
    pub fn of(row: &NodeRow) -> serde_json::Result<Self> {
        let stored = serde_json::from_str(row.detail.as_deref().unwrap_or_default())?;
        Ok(Self { number: row.position, ..stored })
    }
}

/// How many iterations the execution had begun by the one in this row.
pub(crate) fn iterations_begun(row: &NodeRow) -> u64 {
    // The loop refuses a damaged one by name, when the resume reaches it.
    Round::of(row).map_or(0, |round| round.total)
}
