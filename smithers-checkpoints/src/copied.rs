//! The files that were copied into a worktree. They may hold secrets, so no checkpoint takes them
//! in, even once a step has changed the rules that ignored them.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use smithers_db::engine::git_dir_of;

use crate::git::{items, path_of};

/// In the worktree's own git folder.
const LIST: &str = "smithers-copied";

/// Keeps these files and folders out of the checkpoints of the worktree with this git folder.
pub fn leave_out(git_dir: &Path, copied: &BTreeSet<String>) -> Result<()> {
    let list: String = copied.iter().flat_map(|path| [path, "\0"]).collect();
    let path = git_dir.join(LIST);
    fs::write(&path, list).with_context(|| format!("could not write `{}`", path.display()))
}

/// Takes the copied files out of `new`, whose paths are relative to `root`.
pub(crate) fn remove_copied(root: &Path, new: &mut Vec<PathBuf>) {
    if new.is_empty() {
        return;
    }
    let Some(list) = git_dir_of(root).and_then(|dir| fs::read(dir.join(LIST)).ok()) else { return };
    let copied: HashSet<_> = items(&list).map(path_of).collect();
    new.retain(|path| !path.ancestors().any(|above| copied.contains(above)));
}
