//! Making a removed worktree again, for a fork that goes back to a step in it.

use anyhow::{Context, Result};
use smithers_checkpoints::{Checkpoint, Remake, Store};
use smithers_db::Db;

use crate::managed::ManagedWorktree;
use crate::repository::{Branch, Repository};

/// Says whether the execution was forked with files for this worktree, which then has them.
pub(crate) async fn remake(
    db: &Db,
    managed: &ManagedWorktree,
    owner: &str,
    target: Option<&Branch>,
) -> Result<bool> {
    let Some(Remake { exact, rebased }) = Remake::of(db, &managed.path).await? else {
        return Ok(false);
    };
    let store = db.path().map(Store::existing).transpose()?.flatten();
    let store = store.context("the checkpoints of the worktree's files are gone")?;
    let wanted = match rebased {
        Some(rebased) if still_stands(&managed.parent, &rebased, target).await? => rebased,
        _ => exact,
    };
    let head = wanted.head.as_deref().context("the worktree had no commit checked out")?;

    // It has no owner until it has its files, so after a kill it is made anew.
    managed.create_unowned(head).await?;
    let files = store.work_tree(&managed.path).await?;
    let checked_out = store.diff(&wanted, &files.checkpoint().await?).await?;
    files.plan_take_back(&[checked_out]).await?.apply().await?;
    managed.set_owner(owner)?;
    Ok(true)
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
