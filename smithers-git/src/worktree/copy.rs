//! Copying files into a worktree, so that no write there reaches the originals.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use crate::build_output::is_build_output;
use crate::files::{create_folder_of, linked_git_dir, unless_absent};

/// Where something is put together before it is renamed into `worktree`, so that a kill leaves
/// nothing half made in there.
pub(crate) fn staging_path(worktree: &Path) -> PathBuf {
    worktree.with_added_extension("staging")
}

/// Copies between two top folders.
pub(super) struct Copier {
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Copier {
    pub fn is_missing(&self, file: &str) -> bool {
        self.to.join(file).symlink_metadata().is_err()
    }

    /// Whether the original of a file has been written since its copy was.
    pub fn is_older(&self, file: &str) -> bool {
        let written = |top: &Path| top.join(file).metadata().and_then(|it| it.modified()).ok();
        self.to.join(file).is_file() && written(&self.to) < written(&self.from)
    }

    pub fn copy(&self, files: &BTreeSet<String>) -> Result<()> {
        let staging = staging_path(&self.to);
        unless_absent(fs::remove_dir_all(&staging))?;
        fs::create_dir(&staging)?;
        let mut in_order: Vec<_> = files.iter().map(|file| file.trim_end_matches('/')).collect();
        // What becomes of a link depends on whether its target has been copied.
        in_order.sort_by_cached_key(|file| self.from.join(file).is_symlink());
        for file in in_order {
            self.copy_one(file, &staging.join("file"))
                .with_context(|| format!("could not copy {file:?} into `{}`", self.to.display()))?;
        }
        Ok(fs::remove_dir(&staging)?)
    }

    fn copy_one(&self, file: &str, staged: &Path) -> io::Result<()> {
        let source = self.from.join(file);
        // A copy of another worktree would share that one's branch and index.
        if linked_git_dir(&source).is_some() {
            return Ok(());
        }
        match self.link_for(file)? {
            Some(target) => symlink(target, staged)?,
            None => copy_tree(&source.canonicalize()?, staged, &|_| false)?,
        }
        let destination = self.to.join(file);
        create_folder_of(&destination)?;
        fs::rename(staged, destination)
    }

    /// What the copy of `file` is to point to, if it is to be a link.
    ///
    /// A link stays one if it leads to the worktree's own file, or from a dependency folder to the
    /// system's. Any other becomes a copy of what it leads to.
    fn link_for(&self, file: &str) -> io::Result<Option<PathBuf>> {
        let source = self.from.join(file);
        if !source.is_symlink() {
            return Ok(None);
        }
        let target = fs::read_link(&source)?;
        let is_built = is_build_output(&self.from, file.as_ref());
        let stays_inside = stays_inside(Path::new(file), &target);
        let Ok(resolved) = source.canonicalize() else { return Ok(Some(target)) };
        Ok(match resolved.strip_prefix(&self.from) {
            Ok(inside) if is_built || self.to.join(inside).exists() => {
                Some(if stays_inside && is_built { target } else { self.to.join(inside) })
            }
            Err(_) if is_built && Path::new(file).components().count() > 1 => Some(resolved),
            _ => None,
        })
    }
}

/// Whether a relative link at `link` never climbs above the top folder.
fn stays_inside(link: &Path, target: &Path) -> bool {
    let mut depth = link.components().count() - 1;
    for component in target.components() {
        match component {
            Component::Normal(_) => depth += 1,
            Component::ParentDir if depth > 0 => depth -= 1,
            Component::CurDir => {}
            _ => return false,
        }
    }
    true
}

/// Copies a file, a link or a folder as it is, but for the paths that `skips` accepts.
pub(super) fn copy_tree(from: &Path, to: &Path, skips: &dyn Fn(&Path) -> bool) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if found.is_file() {
        // This makes a reflink where the file system can.
        fs::copy(from, to)?;
        // A build tool would take a file that looks new for one that is up to date.
        File::open(to)?.set_modified(found.modified()?)?;
    } else if found.is_dir() {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            if !skips(&entry.path()) {
                copy_tree(&entry.path(), &to.join(entry.file_name()), skips)?;
            }
        }
    }
    Ok(())
}
