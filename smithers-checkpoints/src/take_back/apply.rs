//! Moving staged files into place. Each folder is opened from the one above it, so that no link is
//! followed even if one appears meanwhile.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags, access, mkdirat, openat, renameat, unlinkat};
use rustix::io::Errno;

use super::obstacles::{Found, content, folders_above, git_mode, in_the_way, look};
use super::staging::Staging;
use crate::diff::Difference;
use crate::permissions::PrivatePaths;

/// Changes if a file is written or replaced.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(found: &Found<'_>) -> Stamp {
    let Found::File(file) = found else { return None };
    Some((file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}

pub(super) fn replace_files(
    root: &Path,
    staging: &Staging,
    differences: &[Difference],
    private: &PrivatePaths,
) -> Result<()> {
    let stamps = prepare(root, staging, differences, private).context("no file was touched")?;
    // Deletions come first, as they make room where a file and a folder change places.
    let mut numbers: Vec<_> = (0..differences.len()).collect();
    numbers.sort_by_key(|number| differences[*number].new.is_some());
    for number in numbers {
        let Difference { path, new, .. } = &differences[number];
        let replace = || {
            ensure!(stamp(&look(root, path)?) == stamps[number], "it has just changed");
            match new {
                Some(_) => move_into_place(root, path, &staging.new_file(number), private)?,
                None => remove(root, path, AtFlags::empty())?,
            }
            Ok(())
        };
        replace().with_context(|| {
            format!("only some files are back, so try again; it stopped at `{}`", path.display())
        })?;
    }
    Ok(())
}

/// Checks that each file is as the plan found it and can be replaced, and finishes its replacement.
fn prepare(
    root: &Path,
    staging: &Staging,
    differences: &[Difference],
    private: &PrivatePaths,
) -> Result<Vec<Stamp>> {
    let edits = differences.iter().map(|it| (it.path.clone(), it.new.clone())).collect();
    if let Some(path) = in_the_way(root, &edits)?.first() {
        bail!("`{}` has come to be in the way; move it, and try again", path.display());
    }
    let device = staging.dir().metadata()?.dev();
    let mut stamps = Vec::new();
    for (number, Difference { path, old, new, .. }) in differences.iter().enumerate() {
        let found = look(root, path)?;
        let file = match &found {
            Found::File(file) => Some(file),
            _ => None,
        };
        let is_as_planned = match (file, old) {
            (Some(file), Some(old)) => {
                git_mode(file) == Some(old.mode)
                    && is_copy(&root.join(path), file, &staging.old_file(number))?
            }
            (file, old) => file.is_none() && old.is_none(),
        };
        ensure!(is_as_planned, "`{}` has changed meanwhile; try again", path.display());

        let folder = nearest_folder(root, path);
        ensure!(
            access(&folder, Access::WRITE_OK).is_ok(),
            "`{}` cannot be written to; change its permissions, and try again",
            folder.display()
        );
        if new.is_some() {
            ensure!(
                folder.metadata()?.dev() == device,
                "`{}` is on another file system, so it cannot be replaced atomically",
                path.display()
            );
            finish(&staging.new_file(number), file, private.restrict(path, 0o777))?;
        }
        stamps.push(stamp(&found));
    }
    Ok(stamps)
}

fn is_copy(path: &Path, file: &Metadata, copy: &Path) -> io::Result<bool> {
    let copied = copy.symlink_metadata()?;
    Ok(file.len() == copied.len() && content(path, file)? == content(copy, &copied)?)
}

/// The deepest folder above `path` that exists.
fn nearest_folder(root: &Path, path: &Path) -> PathBuf {
    let folders = folders_above(path).into_iter().map(|folder| root.join(folder));
    let existing = folders.take_while(|it| it.symlink_metadata().is_ok_and(|found| found.is_dir()));
    existing.last().unwrap_or_else(|| root.to_owned())
}

/// Gives a staged file the permissions of the one that it replaces, or else no more than
/// `allowed`, and puts it on disk.
fn finish(staged: &Path, replaced: Option<&Metadata>, allowed: u32) -> io::Result<()> {
    let wanted = staged.symlink_metadata()?;
    if wanted.is_symlink() {
        return Ok(());
    }
    let file = File::open(staged)?;
    if let Some(replaced) = replaced.filter(|replaced| replaced.is_file()) {
        // Only root may give a file away, and only root can have replaced another's by right.
        _ = std::os::unix::fs::fchown(&file, Some(replaced.uid()), Some(replaced.gid()));
        // A checkpoint knows only whether a file is executable, so a private one stays private.
        let mut mode = replaced.mode() & 0o777;
        if git_mode(replaced) != git_mode(&wanted) {
            let is_executable = wanted.mode() & 0o100 != 0;
            mode = if is_executable { mode | ((mode & 0o444) >> 2) } else { mode & 0o666 };
        }
        file.set_permissions(Permissions::from_mode(mode))?;
    } else if allowed != 0o777 {
        file.set_permissions(Permissions::from_mode(wanted.mode() & allowed))?;
    }
    file.sync_all()
}

/// Opens the folder that holds `path`. Given the `private` paths, it makes those that are missing.
fn open_parent(root: &Path, path: &Path, private: Option<&PrivatePaths>) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = openat(CWD, root, flags, Mode::empty())?;
    let mut reached = PathBuf::new();
    for name in path.parent().into_iter().flatten() {
        reached.push(name);
        if let Some(private) = private {
            let mode = Mode::from_raw_mode(private.restrict(&reached, 0o777) as _);
            match mkdirat(&folder, name, mode) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        folder = openat(&folder, name, flags, Mode::empty())?;
    }
    Ok(folder)
}

fn remove(root: &Path, path: &Path, flags: AtFlags) -> io::Result<()> {
    let name = path.file_name().ok_or(ErrorKind::InvalidInput)?;
    Ok(unlinkat(open_parent(root, path, None)?, name, flags)?)
}

fn move_into_place(root: &Path, path: &Path, staged: &Path, private: &PrivatePaths) -> Result<()> {
    if let Found::Folder = look(root, path)? {
        remove_folders(root, path)?;
    }
    let name = path.file_name().context("it names no file")?;
    Ok(renameat(CWD, staged, open_parent(root, path, Some(private))?, name)?)
}

/// Removes a folder that holds nothing but folders.
fn remove_folders(root: &Path, folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_folders(root, &folder.join(entry.file_name()))?;
        }
    }
    remove(root, folder, AtFlags::REMOVEDIR)
}

/// Removes the folders above `removed` that are empty, but not the one that this process is in.
pub(super) fn remove_empty_folders(root: &Path, removed: &[PathBuf]) {
    let current = std::env::current_dir().unwrap_or_default();
    for path in removed {
        for folder in folders_above(path).into_iter().rev() {
            if root.join(folder) == current {
                break;
            }
            // One that is gone may still have left the one above it empty.
            let outcome = remove(root, folder, AtFlags::REMOVEDIR);
            if outcome.is_err_and(|error| error.kind() != ErrorKind::NotFound) {
                break;
            }
        }
    }
}
