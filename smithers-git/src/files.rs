//! Naming and removing the files that Smithers keeps in a repository's git folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use crate::repository::Repository;

impl Repository {
    /// The path of a file of Smithers that all work trees share.
    pub fn shared_file(&self, name: &str) -> PathBuf {
        shared_folder(&self.common_dir).join(name)
    }
}

pub(crate) fn shared_folder(common_dir: &Path) -> PathBuf {
    common_dir.join("smithers/git")
}

/// The folder that the `.git` file of a worktree names. It need not exist.
pub(crate) fn linked_git_dir(worktree: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(worktree.join(".git")).ok()?;
    Some(worktree.join(link.strip_prefix("gitdir: ")?.trim_end()))
}

/// A short, safe file name: the words of `label`, then a hash of `identity`.
pub(crate) fn file_name(label: &str, identity: &str) -> String {
    let words = label.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let label: String = words.flat_map(|word| word.chars().chain(['-'])).take(40).collect();
    format!("{label}{:012x}", smithers_db::engine::stable_hash(identity) >> 16)
}

/// Creates the folder that is to hold `path`, and gives it.
pub(crate) fn create_folder_of(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    Ok(folder)
}

pub(crate) fn remove_file(path: &Path) -> Result<()> {
    unless_absent(fs::remove_file(path))
        .map(drop)
        .with_context(|| format!("could not remove `{}`", path.display()))
}

pub(crate) async fn remove_folder(path: PathBuf) -> Result<()> {
    tokio::task::spawn_blocking(move || {
        unless_absent(fs::remove_dir_all(&path))
            .map(drop)
            .with_context(|| format!("could not remove `{}`", path.display()))
    })
    .await?
}

/// Turns "not found" into `None`.
pub(crate) fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
