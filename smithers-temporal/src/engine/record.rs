//! What is stored of a remote attempt, so that a resume goes on from the stage that it reached.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use smithers_agents::executor::{AttemptId, Job};
use smithers_core::Halt;
use smithers_core::engine::Step;
use smithers_git::transfer::Snapshot;

use super::facts;
use super::host::ConversationHost;
use crate::message::WorkResult;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum AttemptOutcome {
    /// The worker reported. Its changes are in the step's directory, unless `unapplied` says why
    /// not.
    Done {
        ending: WorkResult,
        #[serde(rename = "holder")]
        host: ConversationHost,
        unapplied: Option<String>,
    },
    /// It gave no result, and changed nothing here. Another try may work.
    Lost(String),
    /// The conversation's worker did not take it.
    Unclaimed,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct AttemptRecord {
    pub attempt: AttemptId,
    /// How many workers the attempt has lost.
    pub losses: u32,
    /// A hash, which tells a command that was edited before a resume from the one that is running.
    pub work: u64,
    /// Random, as two databases may have the same execution, path and attempt.
    #[serde(rename = "parcel")]
    pub transfer_id: String,
    pub activity: String,
    pub stage: AttemptStage,
}

#[derive(Serialize, Deserialize)]
pub(super) enum AttemptStage {
    /// Its ids are chosen.
    Named,
    /// The request and these files are on the git remote.
    Sent(Snapshot),
    /// Temporal has the activity.
    Started(Snapshot),
    Ended(AttemptOutcome),
}

/// How many workers this attempt had lost before a resume.
pub(super) fn losses(job: &Job<'_>) -> Result<u32, Halt> {
    match job.step.recall(facts::RECORD)? {
        Some(record) if record.attempt == job.id => Ok(record.losses),
        _ => Ok(0),
    }
}

impl AttemptRecord {
    /// Whether both are about the same try at the same work.
    pub fn is_same_try(&self, other: &Self) -> bool {
        self.attempt == other.attempt && self.losses == other.losses && self.work == other.work
    }

    /// Moves on to `stage`, and waits until that is on disk.
    pub async fn advance(&mut self, stage: AttemptStage, step: &Step) -> Result<()> {
        self.stage = stage;
        step.remember(facts::RECORD, self).map_err(Halt::into_error)?;
        step.sync().await.map_err(Halt::into_error)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_record_keeps_the_field_names_of_the_stored_format() {
        let stored = json!({
            "attempt": { "execution": "first", "node": 3, "number": 1 },
            "losses": 0,
            "work": 7,
            "parcel": "abc",
            "activity": "first/Command/1/abc",
            "stage": { "Ended": { "Done": {
                "ending": { "Command": { "Err": "not found" } },
                "holder": { "worker": "def", "place": "abc" },
                "unapplied": null,
            } } },
        });
        let record: AttemptRecord = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(record).unwrap(), stored);
    }
}
