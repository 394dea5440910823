//! Telling what a step did before it was killed from what the user has done since.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use smithers_db::Millis;

use crate::checkpoint::Checkpoint;
use crate::limits::KILL_MARGIN;
use crate::work_tree::WorkTree;

impl WorkTree {
    /// `present`, but with the files that were written after a run's last sign of life as they are in
    /// `last_known`. Gives the paths of those files too.
    pub async fn at_the_kill(
        &self,
        last_known: &Checkpoint,
        present: Checkpoint,
        last_active: Millis,
    ) -> Result<(Checkpoint, Vec<PathBuf>)> {
        let dead_by = last_active + KILL_MARGIN.as_millis() as Millis;
        let mut later = Vec::new();
        let mut paths = Vec::new();
        for difference in self.store().diff(last_known, &present).await? {
            // Nothing says when a file was deleted, and bringing it back loses nothing.
            let path = self.root().join(&difference.path);
            let Ok(file) = path.symlink_metadata() else { continue };
            let changed_at = file.ctime() * 1000 + file.ctime_nsec() / 1_000_000;
            if difference.new.is_some() && changed_at > dead_by {
                paths.push(path);
                later.push(difference);
            }
        }
        Ok((self.store().without(&present, &[later]).await?.unwrap_or(present), paths))
    }
}
