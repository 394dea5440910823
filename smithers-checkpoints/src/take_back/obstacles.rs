//! What is on disk that a checkpoint does not show, and that a take-back must not destroy.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::three_way::Histories;
use super::trees::Entries;
use crate::checkpoint::Checkpoint;
use crate::diff::Entry;
use crate::limits::MAX_FILE_BYTES;
use crate::work_tree::WorkTree;

/// The folders above `path`, from the top down.
pub(super) fn folders_above(path: &Path) -> Vec<&Path> {
    let mut folders: Vec<_> = path.ancestors().skip(1).collect();
    folders.pop();
    folders.reverse();
    folders
}

/// What a path leads to if no link is followed.
pub(super) enum Found<'p> {
    Nothing,
    Folder,
    /// Anything but a folder.
    File(Metadata),
    /// This, which is above it, is not a folder.
    Below(&'p Path),
}

pub(super) fn look<'p>(root: &Path, path: &'p Path) -> Result<Found<'p>> {
    for part in folders_above(path).into_iter().chain([path]) {
        let found = match root.join(part).symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Nothing),
            found => found.with_context(|| format!("cannot read `{}`", part.display()))?,
        };
        if !found.is_dir() {
            return Ok(if part == path { Found::File(found) } else { Found::Below(part) });
        }
    }
    Ok(Found::Folder)
}

/// The content of a file, or the target of a link.
pub(super) fn content(path: &Path, file: &Metadata) -> io::Result<Vec<u8>> {
    if file.is_symlink() {
        return Ok(fs::read_link(path)?.into_os_string().into_vec());
    }
    fs::read(path)
}

/// The mode that git would store, if it stores such a thing.
pub(super) fn git_mode(file: &Metadata) -> Option<u32> {
    if file.is_symlink() {
        Some(0o120000)
    } else if file.is_file() {
        Some(if file.mode() & 0o100 == 0 { 0o100644 } else { 0o100755 })
    } else {
        None
    }
}

/// Changed paths that are on disk, but that the checkpoint ignores or leaves out.
#[derive(Default)]
pub(super) struct Unlisted {
    /// These hold what a change found or left there, so the store has a copy.
    pub known: Entries,
    pub unknown: Vec<PathBuf>,
}

pub(super) async fn find_unlisted(
    files: &WorkTree,
    present: &Checkpoint,
    histories: &Histories,
    listed: &Entries,
) -> Result<Unlisted> {
    let root = files.root();
    let mut unlisted = Unlisted::default();
    for (path, history) in histories {
        if present.leaves_out(path) {
            unlisted.unknown.push(path.clone());
            continue;
        }
        if listed.contains_key(path) {
            continue;
        }
        let Found::File(file) = look(root, path)? else { continue };
        let mut entry = None;
        if let Some(mode) = git_mode(&file)
            && file.len() <= MAX_FILE_BYTES
            && is_spelt_exactly(root, path)
            && let Ok(content) = content(&root.join(path), &file)
        {
            entry = Some(Entry { mode, id: files.store().id_of(content).await? });
        }
        if entry.as_ref().is_some_and(|entry| history.has(entry)) {
            unlisted.known.insert(path.clone(), entry);
        } else {
            unlisted.unknown.push(path.clone());
        }
    }
    Ok(unlisted)
}

/// Where case is ignored, a file that is about to be deleted can pass for one that is already back.
fn is_spelt_exactly(root: &Path, path: &Path) -> bool {
    let mut folder = root.to_owned();
    for name in path {
        let mut names = fs::read_dir(&folder).into_iter().flatten().flatten();
        if !names.any(|found| found.file_name() == name) {
            return false;
        }
        folder.push(name);
    }
    true
}

/// What stands where `edits` need a folder, or lies in a folder where they need a file.
pub(super) fn in_the_way(root: &Path, edits: &Entries) -> Result<Vec<PathBuf>> {
    let is_deleted = |path: &Path| matches!(edits.get(path), Some(None));
    let is_written = |path: &Path| matches!(edits.get(path), Some(Some(_)));
    let mut obstacles = Vec::new();
    for path in edits.keys().filter(|path| is_written(path)) {
        if folders_above(path).into_iter().any(is_written) {
            obstacles.push(path.clone());
        }
        match look(root, path)? {
            Found::Below(file) if !is_deleted(file) => obstacles.push(file.to_owned()),
            Found::Folder => {
                obstacles.extend(files_in(root, path)?.into_iter().filter(|it| !is_deleted(it)));
            }
            _ => {}
        }
    }
    Ok(obstacles)
}

/// Everything below `folder` but folders. A repository's git folder counts as one file.
fn files_in(root: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        let failed = || format!("cannot read `{}`", folder.display());
        for entry in fs::read_dir(root.join(&folder)).with_context(failed)? {
            let entry = entry.with_context(failed)?;
            let path = folder.join(entry.file_name());
            if entry.file_type().with_context(failed)?.is_dir() && entry.file_name() != ".git" {
                folders.push(path);
            } else {
                files.push(path);
            }
        }
    }
    Ok(files)
}
