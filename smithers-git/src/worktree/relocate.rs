//! Worktrees of a repository that has been moved or copied.
//!
//! A worktree and its repository name each other by absolute paths. After a move the worktree's is
//! stale. In a copy both lead to the original, so the copy gets a worktree of its own.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use smithers_context::use_dir;
use smithers_core::Halt;
use smithers_core::engine::Step;
use smithers_db::engine::{Relocation, git_common_dir};
use tokio::task::spawn_blocking;

use super::copy::{copy_tree, staging_path};
use super::record::{Record, RecordFile};
use crate::build_output::is_build_output;
use crate::facts;
use crate::files::{linked_git_dir, remove_folder};
use crate::ignored::hiding_place_of;
use crate::writer::PendingChange;

/// Has the execution's worktrees follow before a resume first reads their files.
pub(crate) async fn relocate_own(step: &Step) -> Result<(), Halt> {
    let Some(owner) = step.recall_shared(facts::WORKTREE_OWNER)? else { return Ok(()) };
    let Some(common_dir) = git_common_dir(&use_dir()) else { return Ok(()) };
    for file in RecordFile::all(&common_dir) {
        let follow = async {
            if let Some(record) = file.file.read()?
                && record.owner.as_ref() == Some(&owner)
                && former_repository(&record, &common_dir).is_some()
                && let Some(_lock) = file.try_lock()?
            {
                follow_repository(&common_dir, &file).await?;
            }
            anyhow::Ok(())
        };
        // The `<Worktree>` tries again, and says what is wrong.
        _ = follow.await;
    }
    Ok(())
}

/// Makes the worktree that `file` records one of the repository at `common_dir`, if it is not yet.
pub(crate) async fn follow_repository(common_dir: &Path, file: &RecordFile) -> Result<()> {
    let Some(mut record) = file.file.read()? else { return Ok(()) };
    let Some(former) = former_repository(&record, common_dir) else { return Ok(()) };
    let relocation = Relocation::new(&former, common_dir);
    let mut path = relocation.apply(&record.path);
    // A copy of a repository that has since moved may have claimed it first.
    if path == record.path && repository_of(&path).is_some_and(|it| it.exists() && it != common_dir)
    {
        path = relocation.beside(&path);
    }

    if path != record.path {
        let rebuilt = rebuilt_by_setup(&record);
        if !path.exists() && is_as_when_copied(&record, &former, file)? {
            let hidden = hiding_place_of(&record.path);
            if hidden.exists() && !hiding_place_of(&path).exists() {
                duplicate(&hidden, &hiding_place_of(&path), &[]).await?;
            }
            duplicate(&record.path, &path, &rebuilt).await?;
        }
        for folder in &rebuilt {
            remove_folder(path.join(folder)).await?;
            record.provided.remove(folder);
        }
        record.setup = None;
    }
    relink(&record.admin_dir(common_dir), &path)
        .with_context(|| format!("could not repair the worktree `{}`", path.display()))?;
    file.file.write(&Record { path, repository: Some(common_dir.to_owned()), ..record })
}

/// Makes a change that a kill cut short name this repository's files, and none of the original's.
pub(crate) fn relocate_change(change: &mut PendingChange, common_dir: &Path) {
    let foreign = change.locks.iter().find(|lock| !lock.starts_with(common_dir));
    let former = foreign.and_then(|lock| lock.ancestors().find(|dir| dir.ends_with(".git")));
    if let Some(former) = former {
        let relocation = Relocation::new(former, common_dir);
        for path in change.locks.iter_mut().chain(change.update.as_mut().map(|it| &mut it.dir)) {
            *path = relocation.apply(path);
        }
    }
    change.locks.retain(|lock| lock.starts_with(common_dir));
    change
        .update
        .take_if(|update| git_common_dir(&update.dir).is_some_and(|dir| dir != common_dir));
}

/// The git folder that the record was written in, if that is another.
fn former_repository(record: &Record, common_dir: &Path) -> Option<PathBuf> {
    // The first release did not store it.
    let written_in = record.repository.clone().or_else(|| repository_of(&record.path))?;
    (written_in != common_dir).then_some(written_in)
}

/// The git folder that a worktree's `.git` file leads into.
fn repository_of(worktree: &Path) -> Option<PathBuf> {
    let dir = linked_git_dir(worktree)?.parent()?.parent()?.to_owned();
    Some(dir.canonicalize().unwrap_or(dir))
}

/// What `setup` installed, which may name the folder that it is in, as a virtual environment does.
fn rebuilt_by_setup(record: &Record) -> Vec<String> {
    let made = record.provided.difference(&record.copied).filter(|path| path.ends_with('/'));
    made.filter(|path| is_build_output(&record.path, path.as_ref())).cloned().collect()
}

/// Whether the original's worktree still holds the same work, and not that of a later run.
fn is_as_when_copied(record: &Record, original: &Path, file: &RecordFile) -> Result<bool> {
    let now = RecordFile::new(original, file.name.clone()).file.read()?.unwrap_or_default();
    // The submodules in `modules` are named by paths that lead to the original.
    let has_modules = record.admin_dir(original).join("modules").exists();
    Ok(record.owner.is_some()
        && (&now.owner, &now.landed, &now.path) == (&record.owner, &record.landed, &record.path)
        && record.path.exists()
        && !has_modules)
}

async fn duplicate(from: &Path, to: &Path, left_out: &[String]) -> Result<()> {
    let staging = staging_path(to);
    remove_folder(staging.clone()).await?;
    let left_out: Vec<_> = left_out.iter().map(|path| from.join(path)).collect();
    let failed = format!("could not copy the original's worktree to `{}`", to.display());
    let (from, to) = (from.to_owned(), to.to_owned());
    let copy = move || {
        copy_tree(&from, &staging, &|path| left_out.iter().any(|it| it == path))?;
        fs::rename(staging, to)
    };
    spawn_blocking(copy).await?.context(failed)
}

/// Has git's folder for a worktree and the worktree name each other.
fn relink(admin_dir: &Path, worktree: &Path) -> std::io::Result<()> {
    if !admin_dir.is_dir() {
        return Ok(());
    }
    let link = worktree.join(".git");
    if link.is_file() {
        fs::write(&link, format!("gitdir: {}\n", admin_dir.display()))?;
    }
    fs::write(admin_dir.join("gitdir"), format!("{}\n", link.display()))
}
