//! Advancing a branch that the user may have checked out, with changes of their own.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::causes::listed;
use crate::files::remove_file;
use crate::tree::{Branch, Tree, text};
use crate::writer::{Change, Writer};

/// Git writes files in multiples of this, so one that it did not finish ends at such a size.
const BLOCK_BYTES: usize = 4096;

/// Moves `target` from `old` to `new`, with its files wherever it is checked out.
///
/// It gives `false` if the target is no longer at `old`. Then, and on an error, nothing has changed.
pub(crate) async fn advance(tree: &Tree, target: &Branch, old: &str, new: &str) -> Result<bool> {
    let writer = Writer::enter(tree).await?;
    if writer.tip(target).await?.as_deref() != Some(old) {
        return Ok(false);
    }
    refuse_during_rebase(&writer, target)?;
    let args = ["update-ref", "-m", "smithers: merge", &target.reference(), new, old];
    let Some(checkout) = checkout_of(&writer, target).await? else {
        writer.make(Change::to_branch(&writer, target), writer.run(&args)).await?;
        return Ok(true);
    };

    let update = Update { dir: checkout.dir.clone(), old: old.into(), new: new.into() };
    update.refuse_if_unsafe(&checkout, target).await?;
    let change = || Change::to_tree(&checkout, Some(target));
    // Undoing takes every file for one that was clean, so git too must agree beforehand.
    let rehearsal = async {
        checkout.ask(&["update-index", "-q", "--refresh"]).await?;
        checkout.run(&["read-tree", "--dry-run", "-m", "-u", old, new]).await
    };
    writer.make(change(), rehearsal).await?;
    let work = async {
        checkout.run(&["read-tree", "-m", "-u", old, new]).await?;
        checkout.run(&args).await
    };
    writer.make(Change { update: Some(update), ..change() }, work).await?;
    Ok(true)
}

async fn checkout_of(tree: &Tree, branch: &Branch) -> Result<Option<Tree>> {
    let dir = tree.run(&["for-each-ref", "--format=%(worktreepath)", &branch.reference()]).await?;
    if dir.is_empty() || !Path::new(&dir).exists() {
        return Ok(None);
    }
    // For a submodule git names its git folder, whose configuration leads to the files.
    tree.at(dir.into()).await.map(Some)
}

/// A rebase detaches `HEAD`, and cannot finish if its branch has moved.
fn refuse_during_rebase(tree: &Tree, target: &Branch) -> Result<()> {
    let linked = fs::read_dir(tree.common_dir.join("worktrees")).into_iter().flatten().flatten();
    for git_dir in linked.map(|entry| entry.path()).chain([tree.common_dir.clone()]) {
        for file in ["rebase-merge/head-name", "rebase-apply/head-name"] {
            let rebased = fs::read_to_string(git_dir.join(file)).unwrap_or_default();
            if rebased.trim_end() == target.reference() {
                bail!("`{target}` is being rebased; finish or abort that, then resume");
            }
        }
    }
    Ok(())
}

/// The replacing of one commit's files by another's, in a directory where the user works.
#[derive(Serialize, Deserialize)]
pub(crate) struct Update {
    pub dir: PathBuf,
    pub old: String,
    pub new: String,
}

impl Update {
    async fn refuse_if_unsafe(&self, checkout: &Tree, target: &Branch) -> Result<()> {
        let dir = self.dir.display();
        if checkout.git_dir.join("MERGE_HEAD").exists() {
            bail!(
                "a merge into `{target}` is under way in `{dir}`; finish or abort it, then resume"
            );
        }
        let changed = checkout.differences(&self.old, &self.new).await?;
        let mut at_risk = &changed & &checkout.uncommitted().await?;
        // Git itself would overwrite an ignored file that stands where a new one goes.
        let added =
            ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", &self.old, &self.new];
        for file in checkout.list(&added).await? {
            for place in Path::new(&file).ancestors() {
                let Ok(found) = self.dir.join(place).symlink_metadata() else { continue };
                if !found.is_dir() || place == Path::new(&file) {
                    at_risk.extend(
                        checkout.list(&["ls-files", "-z", "-o", "--", text(place)?]).await?,
                    );
                }
                break;
            }
        }
        if !at_risk.is_empty() {
            bail!(
                "advancing `{target}` would overwrite uncommitted changes in `{dir}`, to {}; commit, \
                 stash or move them, then resume",
                listed(&at_risk)
            );
        }
        Ok(())
    }

    /// Puts back what an update that was cut short had replaced, but for what the user has edited since.
    pub async fn undo(&self, tree: &Tree) -> Result<()> {
        if !self.dir.join(".git").exists() {
            return Ok(());
        }
        let checkout = tree.at(self.dir.clone()).await?;
        let head = checkout.head().await?;
        if checkout.resolve(&self.new).await?.is_none()
            || checkout.contains(&head, &self.new).await?
        {
            return Ok(());
        }
        let changed = checkout.differences(&self.old, &self.new).await?;
        let (scratch, _folder) = checkout.with_scratch_index()?;
        let now = Tree::snapshot(&scratch).await?;
        let neither = &checkout.differences(&self.old, &now).await?
            & &checkout.differences(&self.new, &now).await?;
        let mut replaced = BTreeSet::new();
        for file in &changed {
            if !neither.contains(file) || self.is_half_written(&checkout, file).await {
                replaced.insert(file.clone());
            }
        }

        let unstage = ["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", &head];
        checkout.feed(&unstage, &terminated(&changed)).await?;
        let tracked = checkout.list(&["ls-files", "-z"]).await?;
        for path in replaced.difference(&tracked).map(|file| self.dir.join(file)) {
            if path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                remove_file(&path)?;
            }
        }
        let restore = ["checkout-index", "--force", "--index", "-z", "--stdin"];
        checkout.feed(&restore, &terminated(&(&replaced & &tracked))).await.map(drop)
    }

    /// Git removes the old file, creates the new one, and then fills it.
    pub async fn is_half_written(&self, checkout: &Tree, file: &str) -> bool {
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

pub(crate) fn terminated(files: &BTreeSet<String>) -> String {
    files.iter().flat_map(|file| [file, "\0"]).collect()
}
