//! The work that is already on a worktree's branch: going on from it, or setting it aside.

use std::path::Path;

use anyhow::{Result, bail};
use smithers_core::Halt;
use smithers_core::engine::Step;

use super::leave::{all_contents, save_ignored_files};
use crate::managed::{BranchState, ManagedWorktree};
use crate::repository::{Branch, path_arg};
use crate::writer::{PendingChange, Writer};

/// What is to become of such work.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wish {
    SetAside,
    Adopt,
    /// It is the execution's own.
    GoOn,
}

/// What there is to go on from.
pub(super) enum Found {
    Nothing,
    Branch { tip: String },
    Worktree,
}

/// Clears away what is not to be gone on from, and loses no work.
pub(super) async fn make_room(
    step: &Step,
    managed: &ManagedWorktree,
    wish: Wish,
    target: Option<&Branch>,
) -> Result<Found, Halt> {
    let Some(record) = managed.record()? else { return Ok(Found::Nothing) };
    let earlier = record.holder().unwrap_or_default();
    let notice_adoption = || {
        let branch = &managed.branch;
        step.lasting_notice(format!("`{branch}` goes on from the work of execution {earlier}"));
    };

    if managed.owner()?.is_some() {
        let contents = all_contents(step, managed).await?;
        let has_work =
            !contents.is_committed || !managed.has_landed(&contents.status.head, target).await?;
        if has_work && wish == Wish::Adopt {
            notice_adoption();
            return Ok(Found::Worktree);
        }
        if !contents.is_committed {
            set_aside(step, managed, earlier).await?;
            return Ok(Found::Nothing);
        }
        save_ignored_files(step, managed, &contents.status).await?;
    } else if record.owner.is_some() && managed.path.exists() {
        // It has lost its `.git`, so nothing says that its files hold no work.
        set_aside(step, managed, earlier).await?;
        return Ok(Found::Nothing);
    }
    if !managed.remove().await? {
        return Ok(Found::Nothing);
    }

    let Some(BranchState { tip, checkout }) = managed.branch_state().await? else {
        return Ok(Found::Nothing);
    };
    refuse_checkout(managed, checkout.as_deref())?;
    if managed.has_landed(&tip, target).await? {
        managed.remove().await?;
        return Ok(Found::Nothing);
    }
    if wish != Wish::SetAside {
        if wish == Wish::Adopt {
            notice_adoption();
        }
        return Ok(Found::Branch { tip });
    }
    // A branch that has lost the work that was left on it is one of the user's, and is in the way.
    let left_at = managed.require_record()?.left.and_then(|left| left.tip).unwrap_or_default();
    if managed.parent.contains(&tip, &left_at).await? {
        set_aside(step, managed, earlier).await?;
    }
    Ok(Found::Nothing)
}

fn refuse_checkout(managed: &ManagedWorktree, checkout: Option<&Path>) -> Result<()> {
    if let Some(dir) = checkout.filter(|dir| *dir != managed.path) {
        bail!(
            "`{}` is checked out in `{}`; switch to another branch there, then resume",
            managed.branch,
            dir.display()
        );
    }
    Ok(())
}

/// Gives the branch another name, and leaves it and its folder, if that is there, to the user.
async fn set_aside(step: &Step, managed: &ManagedWorktree, earlier: &str) -> Result<(), Halt> {
    let ManagedWorktree { branch, path, .. } = managed;
    let writer = Writer::acquire(&managed.parent).await?;
    let state = managed.branch_state().await?;
    let mut places = Vec::new();
    let mut new_name = None;
    if let Some(BranchState { tip, checkout }) = &state {
        refuse_checkout(managed, checkout.as_deref())?;
        let name = copy_branch(&writer, branch, tip).await?;
        places.push(format!("as the branch `{name}`"));
        new_name = Some(name);
    }
    if path.exists() {
        places.push(format!("in `{}`", path.display()));
    }
    let places = places.join(" ");
    let text = format!(
        "what execution {earlier} left on `{branch}` is set aside {places}; with `adopt`, a \
         `<Worktree>` goes on from such work"
    );
    step.notice(&text);
    step.standing_notice(&format!("set aside {places}"), Some(text));
    step.sync().await?;

    if let (Some(BranchState { tip, checkout }), Some(new_name)) = (state, new_name) {
        if checkout.is_some() {
            let admin_dir = managed.require_record()?.admin_dir(&writer.common_dir);
            let git_dir = format!("--git-dir={}", path_arg(&admin_dir)?);
            let args = [&git_dir, "symbolic-ref", "HEAD", &new_name.reference()];
            let mut change = PendingChange::to_branch(&writer, &new_name);
            change.locks.push(admin_dir.join("HEAD.lock"));
            writer.run_change(change, writer.run(&args)).await?;
        }
        managed.delete_branch(&writer, &tip).await?;
    }
    Ok(managed.disown()?)
}

/// Makes a second branch at `tip`. `git branch --move` would not do, as it deletes the old name
/// before it writes the new one.
async fn copy_branch(writer: &Writer, branch: &Branch, tip: &str) -> Result<Branch> {
    let mut number = 1;
    loop {
        let name = branch.with_suffix(&format!("-earlier-{number}"));
        if writer.tip(&name).await?.is_none() {
            let args = ["update-ref", "-m", "smithers: set aside", &name.reference(), tip, ""];
            writer.run_change(PendingChange::to_branch(writer, &name), writer.run(&args)).await?;
            return Ok(name);
        }
        number += 1;
    }
}
