//! Advancing a branch that the user may have checked out, with changes of their own.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use smithers_core::Halt;
use smithers_core::engine::Step;

use crate::changes::change_files;
use crate::checkout_update::CheckoutUpdate;
use crate::repository::{Branch, Repository};
use crate::writer::{PendingChange, Writer};

/// Moves `target` from `old` to `new`, with its files wherever it is checked out.
///
/// It gives `false` if the target is no longer at `old`. Then, and on an error, nothing has
/// changed. What it does to the files is recorded as a change of `step`, and `reason` goes
/// into the reflog.
pub(crate) async fn advance(
    step: &Step,
    repo: &Repository,
    target: &Branch,
    old: &str,
    new: &str,
    reason: &str,
) -> Result<bool, Halt> {
    let writer = Writer::acquire(repo).await?;
    let format = "--format=%(objectname) %(worktreepath)";
    let state = writer.run(&["for-each-ref", format, &target.reference()]).await?;
    let Some((_, checked_out_in)) = state.split_once(' ').filter(|(tip, _)| *tip == old) else {
        return Ok(false);
    };
    refuse_during_rebase(&writer, target)?;
    let args = ["update-ref", "-m", reason, &target.reference(), new, old];
    let Some(checkout) = checkout_at(&writer, checked_out_in).await? else {
        writer.run_change(PendingChange::to_branch(&writer, target), writer.run(&args)).await?;
        return Ok(true);
    };

    let update = CheckoutUpdate { dir: checkout.dir.clone(), old: old.into(), new: new.into() };
    update.refuse_if_unsafe(&checkout, target).await?;
    let change = || PendingChange::to_work_tree(&checkout, Some(target));
    // An undo assumes that the files had no uncommitted changes, so git checks that first.
    let dry_run = async {
        checkout.run_optional(&["update-index", "-q", "--refresh"]).await?;
        checkout.run(&["read-tree", "--dry-run", "-m", "-u", old, new]).await
    };
    writer.run_change(change(), dry_run).await?;
    let work = async {
        checkout.run(&["read-tree", "-m", "-u", old, new]).await?;
        checkout.run(&args).await
    };
    let work = writer.run_change(PendingChange { update: Some(update), ..change() }, work);
    change_files(step, &checkout.dir, Box::pin(work)).await??;
    Ok(true)
}

/// The work tree that git has named as a branch's checkout, if there is one.
async fn checkout_at(repo: &Repository, dir: &str) -> Result<Option<Repository>> {
    if dir.is_empty() || !Path::new(dir).exists() {
        return Ok(None);
    }
    // For a submodule git names its git folder, whose configuration leads to the files.
    repo.at(dir.into()).await.map(Some)
}

/// A rebase cannot finish if its branch has moved. It detaches `HEAD`, so git names no checkout
/// for the branch.
fn refuse_during_rebase(repo: &Repository, target: &Branch) -> Result<()> {
    let linked = fs::read_dir(repo.common_dir.join("worktrees")).into_iter().flatten().flatten();
    for git_dir in linked.map(|entry| entry.path()).chain([repo.common_dir.clone()]) {
        for file in ["rebase-merge/head-name", "rebase-apply/head-name"] {
            let rebased = fs::read_to_string(git_dir.join(file)).unwrap_or_default();
            if rebased.trim_end() == target.reference() {
                bail!("`{target}` is being rebased; finish or abort that, then resume");
            }
        }
    }
    Ok(())
}
