//! Deciding which of the paths that may have changed go into the index, within the limits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};
use rustix::io::Errno;

use crate::checkpoint::{LeftOut, Reason};
use crate::limits::{MAX_FILE_BYTES, MAX_LARGE_FOLDERS, MAX_NEW_BYTES, MAX_NEW_FILES};
use crate::own_files::OwnFiles;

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
    /// Whether the index has an earlier version.
    is_known: bool,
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
    own_files: &OwnFiles,
    root: &Path,
    known: BTreeSet<PathBuf>,
    mut new: Vec<PathBuf>,
) -> Result<Selection> {
    let mut selection = Selection::default();
    // Counting comes first, as it needs no look at each file.
    let counts = new.iter().map(|path| (&**path, 1));
    selection.large_folders = large_folders(counts, MAX_NEW_FILES)?;
    new.retain(|path| !selection.large_folders.iter().any(|folder| path.starts_with(folder)));

    // Git inserts into a sorted list, which is quick only at its end.
    new.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    let known = known.into_iter().map(|path| (path, true));
    for (path, is_known) in known.chain(new.into_iter().map(|path| (path, false))) {
        match judge(own_files, root, &path, is_known) {
            Verdict::Add(version) => {
                selection.added.push(AddedFile { path, is_known, version });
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

    let sizes = selection.added.iter().map(|file| (&*file.path, file.version.bytes));
    let folders = large_folders(sizes, MAX_NEW_BYTES)?;
    selection.added.retain(|file| !folders.iter().any(|folder| file.path.starts_with(folder)));
    selection.large_folders.extend(folders);
    Ok(selection)
}

fn judge(own_files: &OwnFiles, root: &Path, relative: &Path, is_known: bool) -> Verdict {
    let path = root.join(relative);
    let file = match path.symlink_metadata() {
        Ok(file) => file,
        Err(error) => {
            return match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Verdict::Absent,
                // A file that may still be there must not count as deleted.
                _ => Verdict::LeaveOut(Reason::Unreadable),
            };
        }
    };
    if !is_storable(&file) || (is_known && is_behind_link(root, relative)) {
        return Verdict::Absent;
    }
    if own_files.has(&path, &file) {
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

fn is_storable(file: &Metadata) -> bool {
    file.is_file() || file.is_symlink()
}

/// A folder that was known may have become a link to another with the same names in it.
pub(crate) fn is_behind_link(root: &Path, relative: &Path) -> bool {
    let mut folders = relative.ancestors().skip(1).filter(|above| !above.as_os_str().is_empty());
    folders.any(|above| root.join(above).is_symlink())
}

/// The few folders to leave out, so that the other files weigh no more than `limit`.
fn large_folders<'p>(
    files: impl Iterator<Item = (&'p Path, u64)> + Clone,
    limit: u64,
) -> Result<Vec<PathBuf>> {
    let mut large = Vec::new();
    if files.clone().map(|(_, weight)| weight).sum::<u64>() <= limit {
        return Ok(large);
    }
    let mut weights = HashMap::<&OsStr, u64>::new();
    for (path, weight) in files {
        *weights.entry(path.parent().unwrap_or(path).as_os_str()).or_default() += weight;
    }
    let too_much = || {
        format!(
            "it has more than {MAX_NEW_FILES} new files, or more than {} MiB of them; run in a \
             smaller folder, or name them in a `.gitignore`",
            MAX_NEW_BYTES >> 20
        )
    };
    while weights.values().sum::<u64>() > limit {
        ensure!(large.len() < MAX_LARGE_FOLDERS, too_much());
        let folder = heaviest_folder(&weights).with_context(too_much)?;
        weights.retain(|other, _| !Path::new(other).starts_with(&folder));
        large.push(folder);
    }
    Ok(large)
}

/// The heaviest folder at the top, or the deepest one in it that has [`MOST`] of its weight.
/// `None` if the files at the top weigh more. `weights` are those of each folder's own files.
fn heaviest_folder(weights: &HashMap<&OsStr, u64>) -> Option<PathBuf> {
    let mut with_contents = BTreeMap::<&Path, u64>::new();
    for (folder, weight) in weights {
        for above in Path::new(*folder).ancestors().filter(|above| !above.as_os_str().is_empty()) {
            *with_contents.entry(above).or_default() += weight;
        }
    }
    let at_the_top = weights.get(OsStr::new("")).copied().unwrap_or_default();
    let heaviest = *with_contents.values().max().filter(|weight| **weight > at_the_top)?;
    let has_most =
        with_contents.into_iter().filter(|(_, weight)| *weight as f64 >= heaviest as f64 * MOST);
    let deepest =
        has_most.map(|(folder, _)| folder).max_by_key(|folder| folder.components().count());
    deepest.map(Path::to_owned)
}

impl Selection {
    /// The added files that the index has, and that changed no later than in this second.
    pub fn changed_again_by(&self, second: i64) -> impl Iterator<Item = PathBuf> {
        let known = self.added.iter().filter(|file| file.is_known);
        known.filter(move |file| file.version.changed_at.0 <= second).map(|file| file.path.clone())
    }

    /// After git has failed to read the files, says whether any has changed since it was chosen.
    pub fn look_again(&mut self, root: &Path, leaves_out_changed: bool) -> bool {
        let mut has_changed = false;
        for mut file in std::mem::take(&mut self.added) {
            let now = root.join(&file.path).symlink_metadata().ok().filter(is_storable);
            let Some(version) = now.as_ref().map(Version::of) else {
                has_changed = true;
                self.removed.push(file.path);
                continue;
            };
            if version != file.version {
                has_changed = true;
                if leaves_out_changed || version.bytes > MAX_FILE_BYTES {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fullest_folders_are_left_out_unless_that_takes_too_many() {
        let files = [("top", 1), ("src/a", 5), ("out/x/a", 95), ("out/b", 2), ("data/a", 50)];
        let files = files.iter().map(|(path, weight)| (Path::new(path), *weight));
        assert_eq!(large_folders(files, 10).unwrap(), [Path::new("out/x"), Path::new("data")]);

        let spread: Vec<_> = (0..500).map(|folder| PathBuf::from(format!("{folder}/a"))).collect();
        let error = large_folders(spread.iter().map(|path| (&**path, 1)), 200).unwrap_err();
        assert!(error.to_string().contains("run in a smaller folder"), "{error}");
    }
}
