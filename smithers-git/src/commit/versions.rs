//! Making and combining versions of one file in the user's repository.

use std::fs;
use std::path::Path;

use anyhow::Result;
use smithers_checkpoints::{Entry, Store};
use tempfile::TempDir;

use crate::repository::{Repository, path_arg};

pub(crate) const SUBMODULE: u32 = 0o160000;
pub(crate) const LINK: u32 = 0o120000;

/// What git would have stored for a checkpoint's file, after the user's filters and line endings.
pub(super) async fn import(
    repo: &Repository,
    store: &Store,
    path: &Path,
    entry: &Entry,
) -> Result<Entry> {
    let folder = TempDir::with_prefix("smithers-")?;
    let file = folder.path().join("file");
    fs::write(&file, store.read(entry).await?)?;
    let filters = match entry.mode {
        LINK => "--no-filters".to_owned(),
        _ => format!("--path={}", path.to_string_lossy()),
    };
    let id = repo.run(&["hash-object", "-w", &filters, "--", path_arg(&file)?]).await?;
    Ok(Entry { mode: entry.mode, id })
}

/// The file with both sides' changes to `base`. `None` if they conflict.
pub(crate) async fn combine(
    repo: &Repository,
    base: &Entry,
    ours: &Entry,
    theirs: &Entry,
) -> Result<Option<Entry>> {
    let mode = if theirs.mode == base.mode { ours.mode } else { theirs.mode };
    if ours.id == base.id || ours.id == theirs.id {
        return Ok(Some(Entry { mode, id: theirs.id.clone() }));
    }
    if theirs.id == base.id {
        return Ok(Some(Entry { mode, id: ours.id.clone() }));
    }
    if [base, ours, theirs].iter().any(|entry| [LINK, SUBMODULE].contains(&entry.mode)) {
        return Ok(None);
    }
    // `unpack-file` writes into the current folder, which must not be the user's.
    let folder = TempDir::with_prefix("smithers-")?;
    let mut git = repo.git.clone();
    git.dir = folder.path().to_owned();
    git.env = git.env.set("GIT_DIR", path_arg(&repo.git_dir)?);
    git.env = git.env.set("GIT_WORK_TREE", path_arg(folder.path())?);
    let merged = git.run(&["unpack-file", &ours.id]).await?;
    let base = git.run(&["unpack-file", &base.id]).await?;
    let theirs = git.run(&["unpack-file", &theirs.id]).await?;
    let run = git.run_unchecked(&["merge-file", "--quiet", &merged, &base, &theirs], "").await?;
    if !run.ending.success() {
        return Ok(None);
    }
    let id = git.run(&["hash-object", "-w", "--no-filters", "--", &merged]).await?;
    Ok(Some(Entry { mode, id }))
}
