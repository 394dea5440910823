//! Telling what a step did before it was killed from what the user has done since.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use smithers_db::Millis;

use crate::checkpoint::Checkpoint;
use crate::limits::KILL_MARGIN;
use crate::work_tree::WorkTree;

/// The files as a killed step left them, as far as their times tell.
pub struct AtTheKill {
    /// The present, but with the `changed_later` files as they were last known.
    pub checkpoint: Checkpoint,
    /// Written when the run was surely dead.
    pub changed_later: Vec<PathBuf>,
    /// Written after its last sign of life, when it may or may not have been dead. They count as
    /// the step's, or its last writes would get past `protect` and a rollback.
    pub doubtful: Vec<PathBuf>,
}

impl WorkTree {
    /// Sorts what differs between `last_known` and `present` by when it was written.
    pub async fn at_the_kill(
        &self,
        last_known: &Checkpoint,
        present: Checkpoint,
        last_active: Millis,
    ) -> Result<AtTheKill> {
        let dead_by = last_active + KILL_MARGIN.as_millis() as Millis;
        let mut later = Vec::new();
        let mut changed_later = Vec::new();
        let mut doubtful = Vec::new();
        for difference in self.store().diff(last_known, &present).await? {
            // Nothing says when a file was deleted, and bringing it back loses nothing.
            let path = self.root().join(&difference.path);
            let Ok(file) = path.symlink_metadata() else { continue };
            let changed_at = file.ctime() * 1000 + file.ctime_nsec() / 1_000_000;
            if difference.new.is_some() && changed_at > dead_by {
                changed_later.push(path);
                later.push(difference);
            } else if difference.new.is_some() && changed_at > last_active {
                doubtful.push(path);
            }
        }
        let checkpoint = self.store().without(&present, &[later]).await?.unwrap_or(present);
        Ok(AtTheKill { checkpoint, changed_later, doubtful })
    }
}
