//! Making a removed worktree again, for a fork that goes back to a step in it.

use anyhow::{Context, Result};
use smithers_checkpoints::{Checkpoint, Remake, Store};
use smithers_db::Db;

use crate::managed::ManagedWorktree;
use crate::repository::{Branch, Repository};

/// The files that the execution was forked with for one worktree.
pub(crate) struct Remaking {
    store: Store,
    wanted: Checkpoint,
    head: String,
}

impl Remaking {
    /// `None` if there are none.
    pub async fn plan(
        db: &Db,
        managed: &ManagedWorktree,
        target: Option<&Branch>,
    ) -> Result<Option<Self>> {
        let remake = Remake::of(db, &managed.path, managed.folder_name()).await?;
        let Some(Remake { exact, rebased }) = remake else { return Ok(None) };
        let store = db.path().map(Store::existing).transpose()?.flatten();
        let store = store.context("the checkpoints of the worktree's files are gone")?;
        let wanted = match rebased {
            Some(rebased) if still_stands(&managed.parent, &rebased, target).await? => rebased,
            _ => exact,
        };
        let head = wanted.head.clone().context("the worktree had no commit checked out")?;
        if managed.parent.resolve(&head).await?.is_none() {
            // It has been pruned, or is another repository's.
            return Ok(None);
        }
        Ok(Some(Self { store, wanted, head }))
    }

    /// The commit to make the worktree at.
    pub fn head(&self) -> &str {
        &self.head
    }

    /// Gives a worktree that was just made the files. It must have no owner until then, so that
    /// after a kill it is made anew.
    pub async fn put_files_back(
        self,
        managed: &ManagedWorktree,
        target: Option<&Branch>,
    ) -> Result<()> {
        let files = self.store.work_tree(&managed.path).await?;
        let checked_out = self.store.diff(&self.wanted, &files.checkpoint().await?).await?;
        files.plan_take_back(&[checked_out]).await?.apply().await?;
        // The commits that steps had made by then are work that has yet to land.
        if let Some(target) = target
            && let Some(tip) = managed.parent.tip(target).await?
            && let Some(start) = managed.parent.fork_point(&self.head, &tip).await?
        {
            managed.mark_landed(&start)?;
        }
        Ok(())
    }
}

/// Whether the target has the commit that the worktree landed, and has put none of its files back.
/// Going on from a reverted commit would lose the work of the steps that the fork keeps.
async fn still_stands(
    repo: &Repository,
    landed: &Checkpoint,
    target: Option<&Branch>,
) -> Result<bool> {
    let (Some(commit), Some(target)) = (&landed.head, target) else { return Ok(false) };
    let Some(tip) = repo.tip(target).await? else { return Ok(false) };
    if !repo.contains(&tip, commit).await? {
        return Ok(false);
    }
    let Some(parent) = repo.resolve(&format!("{commit}^")).await? else { return Ok(false) };
    let changed = repo.changed_paths(&parent, commit).await?;
    Ok(changed.is_subset(&repo.changed_paths(&parent, &tip).await?))
}
