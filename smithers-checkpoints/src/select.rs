//! Deciding which of the paths that may have changed go into the index, within the limits.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rustix::fs::{Access, access, fstat};

use crate::checkpoint::{LeftOut, Reason};
use crate::limits::{MAX_FILE_BYTES, MAX_NEW_BYTES, MAX_NEW_FILES};
use crate::store::Store;

/// A folder is left out in place of the one above it if it has this much of that one's excess.
const MOST: f64 = 0.9;

/// How the index is to change. Its paths are relative to the top folder.
#[derive(Default)]
pub(crate) struct Selection {
    pub added: Vec<AddedFile>,
    pub removed: Vec<PathBuf>,
    pub left_out: Vec<LeftOut>,
    pub large_folders: Vec<PathBuf>,
}

pub(crate) struct AddedFile {
    pub path: PathBuf,
    version: Version,
}

#[derive(PartialEq)]
struct Version {
    bytes: u64,
    changed_at: (i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Self {
        Self { bytes: file.len(), changed_at: (file.ctime(), file.ctime_nsec()) }
    }
}

enum Verdict {
    Add(Version),
    /// It is gone, or is now a folder or something else that git does not store.
    Absent,
    LeaveOut(Reason),
}

/// `known` are paths that the index has, and `new` are others.
pub(crate) fn select(
    store: &Store,
    root: &Path,
    known: Vec<PathBuf>,
    mut new: Vec<PathBuf>,
) -> Result<Selection> {
    let mut selection = Selection::default();
    // Counting comes first, as it needs no look at each file.
    while new.len() as u64 > MAX_NEW_FILES {
        let folder = heaviest_folder(new.iter().map(|path| (&**path, 1)).collect())?;
        new.retain(|path| !path.starts_with(&folder));
        selection.large_folders.push(folder);
    }

    let logs = own_logs();
    let known = known.into_iter().map(|path| (path, true));
    for (path, is_known) in known.chain(new.into_iter().map(|path| (path, false))) {
        match judge(store, root, &path, is_known, &logs) {
            Verdict::Add(version) => {
                selection.added.push(AddedFile { path, version });
                continue;
            }
            Verdict::LeaveOut(reason) => {
                selection.left_out.push(LeftOut { path: path.clone().into(), reason })
            }
            Verdict::Absent => {}
        }
        if is_known {
            selection.removed.push(path);
        }
    }

    while selection.added.iter().map(|file| file.version.bytes).sum::<u64>() > MAX_NEW_BYTES {
        let sizes = selection.added.iter().map(|file| (&*file.path, file.version.bytes));
        let folder = heaviest_folder(sizes.collect())?;
        selection.added.retain(|file| !file.path.starts_with(&folder));
        selection.large_folders.push(folder);
    }
    Ok(selection)
}

/// The device and the inode of this process's standard output and error.
#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
fn own_logs() -> Vec<(u64, u64)> {
    let streams = [fstat(std::io::stdout()), fstat(std::io::stderr())];
    streams.into_iter().flatten().map(|file| (file.st_dev as u64, file.st_ino as u64)).collect()
}

fn judge(
    store: &Store,
    root: &Path,
    relative: &Path,
    is_known: bool,
    logs: &[(u64, u64)],
) -> Verdict {
    let path = root.join(relative);
    let file = match path.symlink_metadata() {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Verdict::LeaveOut(Reason::Unreadable);
        }
        Err(_) => return Verdict::Absent,
    };
    // A folder that the index knows may have become a link to another with the same names in it.
    let is_behind_link = || relative.ancestors().skip(1).any(|above| root.join(above).is_symlink());
    if !(file.is_file() || file.is_symlink()) || (is_known && is_behind_link()) {
        return Verdict::Absent;
    }
    if store.is_own(&path) || logs.contains(&(file.dev(), file.ino())) {
        return Verdict::LeaveOut(Reason::Own);
    }
    if file.len() > MAX_FILE_BYTES {
        return Verdict::LeaveOut(Reason::LargeFile);
    }
    if file.is_file() && access(&path, Access::READ_OK).is_err() {
        return Verdict::LeaveOut(Reason::Unreadable);
    }
    Verdict::Add(Version::of(&file))
}

/// The heaviest folder at the top, or the deepest one in it that has [`MOST`] of its weight.
fn heaviest_folder(files: Vec<(&Path, u64)>) -> Result<PathBuf> {
    let mut folders = BTreeMap::<&Path, u64>::new();
    let mut at_the_top = 0;
    for (path, weight) in files {
        match path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
            Some(parent) => *folders.entry(parent).or_default() += weight,
            None => at_the_top += weight,
        }
    }
    let mut with_contents = BTreeMap::<&Path, u64>::new();
    for (folder, weight) in folders {
        for above in folder.ancestors().filter(|above| !above.as_os_str().is_empty()) {
            *with_contents.entry(above).or_default() += weight;
        }
    }
    let Some(&heaviest) = with_contents.values().max().filter(|weight| **weight > at_the_top)
    else {
        bail!(
            "it has more than {MAX_NEW_FILES} new files, or more than {} MiB of them; run in a \
             smaller folder, or name them in a `.gitignore`",
            MAX_NEW_BYTES >> 20
        );
    };
    let has_most =
        with_contents.into_iter().filter(|(_, weight)| *weight as f64 >= heaviest as f64 * MOST);
    let deepest =
        has_most.map(|(folder, _)| folder).max_by_key(|folder| folder.components().count());
    Ok(deepest.map(Path::to_owned).unwrap_or_default())
}

impl Selection {
    /// After git has failed to read the files, says whether any has changed since it was chosen.
    pub fn look_again(&mut self, root: &Path, leaves_out_changed: bool) -> bool {
        let mut has_changed = false;
        for mut file in std::mem::take(&mut self.added) {
            let now = root.join(&file.path).symlink_metadata().ok().filter(|now| !now.is_dir());
            let Some(version) = now.as_ref().map(Version::of) else {
                has_changed = true;
                self.removed.push(file.path);
                continue;
            };
            if version != file.version {
                has_changed = true;
                if leaves_out_changed {
                    self.left_out
                        .push(LeftOut { path: file.path.clone().into(), reason: Reason::Unstable });
                    self.removed.push(file.path);
                    continue;
                }
                file.version = version;
            }
            self.added.push(file);
        }
        has_changed
    }
}
