//! Changing the files in the user's checkout from one commit to another, and undoing that.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::causes::quote_paths;
use crate::command::nul_terminated;
use crate::files::remove_file;
use crate::repository::{Branch, Repository, path_arg};

/// Git writes files in multiples of this, so one that it did not finish ends at such a size.
const BLOCK_BYTES: usize = 4096;

/// The replacing of one commit's files by another's, in a directory where the user works.
#[derive(Serialize, Deserialize)]
pub(crate) struct CheckoutUpdate {
    pub dir: PathBuf,
    pub old: String,
    pub new: String,
}

impl CheckoutUpdate {
    /// Fails if the update would overwrite something that is not committed.
    pub async fn refuse_if_unsafe(&self, checkout: &Repository, target: &Branch) -> Result<()> {
        let dir = self.dir.display();
        if checkout.git_dir.join("MERGE_HEAD").exists() {
            bail!(
                "a merge into `{target}` is under way in `{dir}`; finish or abort it, then resume"
            );
        }
        let changed = checkout.changed_paths(&self.old, &self.new).await?;
        let mut at_risk = &changed & &checkout.uncommitted().await?;
        // Git itself would overwrite an ignored file that stands where a new one goes.
        let added =
            ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", &self.old, &self.new];
        for file in checkout.list(&added).await? {
            for ancestor in Path::new(&file).ancestors() {
                let Ok(found) = self.dir.join(ancestor).symlink_metadata() else { continue };
                if !found.is_dir() || ancestor == Path::new(&file) {
                    at_risk.extend(
                        checkout.list(&["ls-files", "-z", "-o", "--", path_arg(ancestor)?]).await?,
                    );
                }
                break;
            }
        }
        if !at_risk.is_empty() {
            bail!(
                "advancing `{target}` would overwrite uncommitted changes in `{dir}`, to {}; \
                 commit, stash or move them, then resume",
                quote_paths(&at_risk)
            );
        }
        Ok(())
    }

    /// Puts back what an update that was cut short had replaced, except for files that the user has
    /// edited since.
    pub async fn undo(&self, repo: &Repository) -> Result<()> {
        if !self.dir.join(".git").exists() {
            return Ok(());
        }
        let checkout = repo.at(self.dir.clone()).await?;
        let head = checkout.head().await?;
        if checkout.resolve(&self.new).await?.is_none()
            || checkout.contains(&head, &self.new).await?
        {
            return Ok(());
        }
        let changed = checkout.changed_paths(&self.old, &self.new).await?;
        let (scratch, _folder) = checkout.with_scratch_index()?;
        let now = Repository::snapshot(&scratch).await?;
        let edited_by_user = &checkout.changed_paths(&self.old, &now).await?
            & &checkout.changed_paths(&self.new, &now).await?;
        let mut replaced = BTreeSet::new();
        for file in &changed {
            if !edited_by_user.contains(file) || self.is_half_written(&checkout, file).await {
                replaced.insert(file.clone());
            }
        }

        let unstage = ["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", &head];
        checkout.run_with_stdin(&unstage, &nul_terminated(&changed)).await?;
        let tracked = checkout.list(&["ls-files", "-z"]).await?;
        for path in replaced.difference(&tracked).map(|file| self.dir.join(file)) {
            if path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                remove_file(&path)?;
            }
        }
        let restore = ["checkout-index", "--force", "--index", "-z", "--stdin"];
        checkout.run_with_stdin(&restore, &nul_terminated(&(&replaced & &tracked))).await.map(drop)
    }

    /// Whether git was killed while it replaced `file`. It removes the old file, creates the new
    /// one and then fills it, so such a file is missing or holds a prefix of its new content.
    pub async fn is_half_written(&self, checkout: &Repository, file: &str) -> bool {
        match fs::read(self.dir.join(file)) {
            Ok(start) if start.len().is_multiple_of(BLOCK_BYTES) => {
                let start = String::from_utf8_lossy(&start);
                let whole =
                    checkout.run(&["cat-file", "blob", &format!("{}:{file}", self.new)]).await;
                whole.is_ok_and(|whole| whole.starts_with(start.trim_end_matches('\u{fffd}')))
            }
            Ok(_) => false,
            Err(_) => self.dir.join(file).symlink_metadata().is_err(),
        }
    }
}
