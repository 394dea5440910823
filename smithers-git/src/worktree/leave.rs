//! Removing a worktree whose children have ended, and naming what is kept.

use std::fs;

use anyhow::Context;
use smithers_core::engine::Step;
use smithers_core::{Halt, Recorded};
use smithers_db::engine::stable_hash;

use super::contents::{Contents, Status, stamp};
use super::record::Record;
use crate::build_output::is_made_by_tool;
use crate::facts;
use crate::files::create_folder_of;
use crate::ignored::put_back;
use crate::managed::ManagedWorktree;
use crate::notice::{list_some, quote_path};
use crate::repository::Branch;

/// What stays of a worktree.
enum Kept {
    Nothing,
    Branch,
    Everything { why: String },
}

/// Removes the worktree if the children finished and committed everything, and passes `result` on.
pub(super) async fn leave<T>(
    step: &Step,
    managed: &ManagedWorktree,
    owner: &str,
    target: Option<&Branch>,
    result: Result<Recorded<T>, Halt>,
) -> Result<Recorded<T>, Halt> {
    if let Err(Halt::Failed(_) | Halt::Interrupted) = result {
        report(step, managed, Kept::Everything { why: "its steps did not finish".into() })?;
        return result;
    }
    step.remember(facts::WORKTREE_LEAVING, &true)?;
    step.sync().await?;
    let kept = match Box::pin(clear_up(step, managed, owner, target)).await {
        Ok(kept) => kept,
        // The work is done, so trouble with clearing up must not undo that.
        Err(Halt::Failed(failure)) => Kept::Everything { why: failure.message().into() },
        Err(halt) => return Err(halt),
    };
    report(step, managed, kept)?;
    result
}

async fn clear_up(
    step: &Step,
    managed: &ManagedWorktree,
    owner: &str,
    target: Option<&Branch>,
) -> Result<Kept, Halt> {
    let Some(record) = managed.record()? else { return Ok(Kept::Nothing) };
    if record.holder().is_some_and(|holder| holder != owner) {
        return Ok(Kept::Nothing);
    }
    if record.owner.is_some() && managed.path.exists() {
        let contents = all_contents(step, managed).await?;
        if !contents.is_committed {
            return Ok(Kept::Everything { why: "its work has not landed".into() });
        }
        managed.has_landed(&contents.status.head, target).await?;
        save_ignored_files(step, managed, &contents.status).await?;
    }
    Ok(if managed.remove().await? { Kept::Branch } else { Kept::Nothing })
}

/// What the worktree holds, with the files that a killed merge had moved out of its check's way.
pub(super) async fn all_contents(step: &Step, managed: &ManagedWorktree) -> Result<Contents, Halt> {
    if let Some(notice) = put_back(&managed.repo().await?)? {
        step.lasting_notice(notice);
    }
    Ok(Contents::of(managed).await?)
}

/// Moves the ignored files that steps wrote to a folder beside the worktree, which the summary names.
/// What is as `copy`, `setup` or a check left it can be had again, and so can what a tool made.
pub(super) async fn save_ignored_files(
    step: &Step,
    managed: &ManagedWorktree,
    status: &Status,
) -> Result<(), Halt> {
    let top = &managed.path;
    let Record { stamps, owner, .. } = managed.require_record()?;
    let mut written = Vec::new();
    for path in status.ignored.iter().filter(|path| !is_made_by_tool(top, path.as_ref())) {
        if stamps.get(path) != Some(&stamp(&top.join(path))) {
            written.push(path.trim_end_matches('/'));
        }
    }
    if written.is_empty() {
        return Ok(());
    }

    // A resume comes to the same folder.
    let id = stable_hash(&format!("{owner:?} {} {}", step.execution_id(), step.id())) >> 32;
    let folder = top.with_added_extension(format!("saved-{id:08x}"));
    let text = format!(
        "the ignored files that steps wrote on `{}` are saved in `{}`: {}",
        managed.branch,
        folder.display(),
        list_some(&written, |path| quote_path(step, path.as_ref()))
    );
    step.standing_notice(&format!("saved {}", folder.display()), Some(text));
    step.sync().await?;
    for path in written {
        let saved = folder.join(path);
        let moved = create_folder_of(&saved).and_then(|_| fs::rename(top.join(path), &saved));
        moved.with_context(|| format!("could not save {path:?} in `{}`", folder.display()))?;
    }
    Ok(())
}

/// Names what is kept in the summary, and has a later `<Worktree>` of the branch expect it.
fn report(step: &Step, managed: &ManagedWorktree, kept: Kept) -> Result<(), Halt> {
    let ManagedWorktree { branch, path, .. } = managed;
    let text = match kept {
        Kept::Nothing => None,
        Kept::Branch => Some(format!("kept the branch `{branch}`, whose commits have not landed")),
        Kept::Everything { why } => Some(format!("kept `{branch}` in `{}`: {why}", path.display())),
    };
    let fact = facts::work_on(managed);
    if text.is_some() || step.recall_shared(fact.clone())?.is_some() {
        step.remember_shared(fact, &text.is_some())?;
    }
    step.standing_notice(&branch.reference(), text);
    Ok(())
}
