//! What a step did to the files, as its result tells it.

use serde::{Deserialize, Serialize};
pub use smithers_checkpoints::ChangeKind;
use smithers_checkpoints::Difference;
use smithers_core::Halt;
use smithers_core::engine::Step;

use super::tracker::{Tracker, notice_failure};
use crate::facts;
use crate::limits::MAX_LISTED_CHANGES;

/// What an agent or a command did to the files that git does not ignore, over all its attempts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Changes {
    /// The files, in the order of their paths.
    pub files: Vec<FileChange>,
    /// How many more there are, past [`MAX_LISTED_CHANGES`].
    pub omitted: usize,
    /// Whether another step, a `<Task>`, a callback or another run may have made some of them.
    pub is_shared: bool,
    /// False if checkpoints were off or could not be taken. Any file may then have changed.
    pub is_known: bool,
}

impl Changes {
    /// Whether it is known that no file changed.
    pub fn is_empty(&self) -> bool {
        self.is_known && self.files.is_empty()
    }

    /// The paths of the files.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.path.as_str())
    }
}

/// One file of [`Changes`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// Relative to the top of the repository, or outside one to the step's directory.
    pub path: String,
    /// What happened to it.
    pub kind: ChangeKind,
    /// 0 for a binary file.
    pub lines_added: u64,
    /// 0 for a binary file.
    pub lines_removed: u64,
}

/// What the work that `step` has done in [`change_files`](super::change_files) adds up to.
pub async fn changes_of(step: &Step) -> Result<Changes, Halt> {
    let attempts = step.recall(facts::CHANGES)?.unwrap_or_default();
    let tracker = Tracker::of(step);
    let Some(store) = tracker.store() else { return Ok(Changes::default()) };
    let differences = match store.net_differences(&attempts).await {
        Ok(differences) => differences,
        Err(error) => {
            notice_failure(step, &error);
            return Ok(Changes::default());
        }
    };
    Ok(Changes {
        omitted: differences.len().saturating_sub(MAX_LISTED_CHANGES),
        files: differences.into_iter().take(MAX_LISTED_CHANGES).map(FileChange::from).collect(),
        is_shared: attempts.iter().any(|attempt| attempt.is_shared),
        is_known: !attempts.is_empty() && attempts.iter().all(|attempt| attempt.after.is_some()),
    })
}

impl From<Difference> for FileChange {
    fn from(difference: Difference) -> Self {
        Self {
            path: difference.path.to_string_lossy().into_owned(),
            kind: difference.kind(),
            lines_added: difference.lines.map_or(0, |lines| lines.added),
            lines_removed: difference.lines.map_or(0, |lines| lines.removed),
        }
    }
}
