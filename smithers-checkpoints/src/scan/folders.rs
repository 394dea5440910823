//! The folders that git does not ignore. Only those whose names have changed are read again.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::stamp::{Now, Stamp};

#[derive(Default)]
pub(super) struct Folders {
    /// In this order, what is in a folder comes right after it.
    known: BTreeMap<PathBuf, Folder>,
}

#[derive(Default)]
struct Folder {
    /// From before it was last read. Without one, each scan reads it.
    stamp: Option<Stamp>,
    /// What git has said that it ignores there.
    ignored: HashSet<Child>,
}

/// A file, a link or a folder.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Child {
    /// Relative to the top folder.
    pub path: PathBuf,
    pub is_folder: bool,
}

/// What was found in some folders.
#[derive(Default)]
pub(super) struct Contents {
    /// Git has yet to say whether it ignores these.
    pub unknown: Vec<Child>,
    pub unreadable: Vec<PathBuf>,
    /// The mode of each folder that was read.
    pub modes: Vec<(PathBuf, u32)>,
}

impl Folders {
    /// The folders to read again. Those that are gone are forgotten.
    pub fn stale(&mut self, root: &Path) -> Vec<PathBuf> {
        let mut stale = Vec::new();
        let mut last_gone: Option<PathBuf> = None;
        self.known.retain(|path, folder| {
            if last_gone.as_ref().is_some_and(|gone| path.starts_with(gone)) {
                return false;
            }
            let present = Stamp::at(&root.join(path));
            let is_gone = match present {
                Ok(stamp) => stamp.kind != FileType::Directory,
                Err(error) => is_absence(error),
            };
            if is_gone {
                last_gone = Some(path.clone());
            } else if folder.stamp.is_none() || folder.stamp != present.ok() {
                stale.push(path.clone());
            }
            !is_gone
        });
        if self.known.is_empty() {
            stale.push(PathBuf::new());
        }
        stale
    }

    /// Reads `folders`, which are known from then on. It passes over the files that `is_known` accepts.
    pub fn read(
        &mut self,
        root: &Path,
        folders: Vec<PathBuf>,
        is_known: impl Fn(&Path) -> bool,
    ) -> Result<Contents> {
        let mut contents = Contents::default();
        for path in folders {
            let now = Now::read();
            let mut folder = self.known.remove(&path).unwrap_or_default();
            let was_ignored = std::mem::take(&mut folder.ignored);
            folder.stamp = None;
            match list(root, &path) {
                Ok((stamp, children)) => {
                    folder.stamp = stamp.has_settled(now).then_some(stamp);
                    contents.modes.push((path.clone(), stamp.mode));
                    for child in children {
                        if was_ignored.contains(&child) {
                            folder.ignored.insert(child);
                        } else if child.is_folder && self.known.contains_key(&child.path) {
                            continue;
                        } else if child.is_folder || !is_known(&child.path) {
                            contents.unknown.push(child);
                        }
                    }
                }
                Err(error) => match Errno::from_io_error(&error) {
                    Some(errno) if is_absence(errno) => {}
                    // These say nothing about the folder.
                    Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM) => {
                        return Err(error).context(format!("cannot read `{}`", path.display()));
                    }
                    _ => contents.unreadable.push(path.clone()),
                },
            }
            self.known.insert(path, folder);
        }
        Ok(contents)
    }

    pub fn ignore(&mut self, child: Child) {
        if let Some(folder) = child.path.parent().and_then(|parent| self.known.get_mut(parent)) {
            folder.ignored.insert(child);
        }
    }

    pub fn is_ignored(&self, child: &Child) -> bool {
        let folder = child.path.parent().and_then(|parent| self.known.get(parent));
        folder.is_some_and(|folder| folder.ignored.contains(child))
    }

    /// Stops looking at a folder, and at those in it.
    pub fn forget(&mut self, folder: &Path) {
        self.known.retain(|path, _| !path.starts_with(folder));
    }
}

fn is_absence(error: Errno) -> bool {
    matches!(error, Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
}

/// What git could store from a folder. It looks into nested repositories, but at no `.git`.
pub(super) fn list(root: &Path, folder: &Path) -> io::Result<(Stamp, Vec<Child>)> {
    let path = root.join(folder);
    let stamp = Stamp::at(&path)?;
    if stamp.kind != FileType::Directory {
        return Err(Errno::NOTDIR.into());
    }
    let mut children = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let name = entry.file_name();
        let kind = match entry.file_type() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            kind => kind?,
        };
        if name != ".git" && (kind.is_dir() || kind.is_file() || kind.is_symlink()) {
            children.push(Child { path: folder.join(name), is_folder: kind.is_dir() });
        }
    }
    Ok((stamp, children))
}
