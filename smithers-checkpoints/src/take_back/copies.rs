//! Where the user finds what a take-back replaces. An edit of theirs during a step looks like the step's.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use smithers_report::shell::quote;

use super::TakeBack;
use crate::scratch_index::ScratchIndex;

impl TakeBack {
    /// Sees to it that what [`apply`](Self::apply) replaces outlasts the run, and says where it is.
    pub async fn keep_copies(&self) -> Result<String> {
        let store = self.files.store();
        if !store.is_temporary() {
            let git = format!("git --git-dir {}", quote(store.dir()));
            return Ok(format!(
                "`{git} diff {:.12} {:.12}` prints all that was taken back, with any edit of yours \
                 from that time",
                self.result.tree, self.present.tree
            ));
        }

        let mut replaced: Vec<_> =
            self.differences.iter().map(|it| (&*it.path, it.old.as_ref())).collect();
        replaced.retain(|(_, entry)| entry.is_some());
        if replaced.is_empty() {
            return Ok("no file was replaced".to_owned());
        }
        let failed = "no file was touched, as no copy could be kept";
        let mut builder = tempfile::Builder::new();
        builder.prefix("smithers-taken-back-").permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir().context(failed)?;
        let index = ScratchIndex::empty(store)?;
        index.set(replaced).await?;
        index.write_files(folder.path()).await.context(failed)?;
        Ok(format!(
            "`{}` has the files as they were left, with any edit of yours from that time",
            folder.keep().display()
        ))
    }
}
