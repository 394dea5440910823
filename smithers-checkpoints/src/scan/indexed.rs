//! The files that the private index has, and which of them may have changed since git read them.
//!
//! Git could say, but it would first have to start and to read the whole index.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hasher};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, thread};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, open, statat};

use super::stamp::{Now, Stamp};

/// A thread is worth starting for this many files.
const FILES_FOR_A_THREAD: usize = 400;
const MAX_THREADS: usize = 8;

/// A larger file that has not settled is given to git again, in place of being hashed here.
const MAX_HASHED_BYTES: u64 = 1 << 20;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));

#[derive(Default)]
pub(super) struct IndexedFiles {
    /// The folders above those with files are here too, as any of them may become a link.
    folders: HashMap<PathBuf, Files>,
}

type Files = HashMap<OsString, Seen>;

/// A file as it was just before git read it.
enum Seen {
    Settled(Stamp),
    /// It had only just changed, so its stamp counts only together with this hash of its content.
    Recent(Stamp, u64),
    Unknown,
}

#[derive(Default)]
struct Findings {
    changed: Vec<PathBuf>,
    /// Folders that are gone, are no longer folders, or cannot be opened.
    lost_folders: HashSet<PathBuf>,
}

fn split(path: &Path) -> (&Path, &OsStr) {
    (path.parent().unwrap_or(path), path.file_name().unwrap_or_default())
}

impl IndexedFiles {
    pub fn contains(&self, path: &Path) -> bool {
        let (folder, name) = split(path);
        self.folders.get(folder).is_some_and(|files| files.contains_key(name))
    }

    /// Whether it has, or has had, a file at any depth in this folder.
    pub fn contains_folder(&self, folder: &Path) -> bool {
        self.folders.contains_key(folder)
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().flat_map(|(folder, files)| files.keys().map(|name| folder.join(name)))
    }

    /// Notes how a file is now, and gives its stamp. Git must read it, or check it, after this.
    pub fn record(&mut self, root: &Path, path: &Path) -> Option<Stamp> {
        let now = Now::read();
        let full_path = root.join(path);
        let stamp = Stamp::at(&full_path).ok();
        let seen = match stamp {
            Some(stamp) if stamp.has_settled(now) => Seen::Settled(stamp),
            Some(stamp) => {
                hash(&full_path, &stamp).map_or(Seen::Unknown, |hash| Seen::Recent(stamp, hash))
            }
            None => Seen::Unknown,
        };
        let (folder, name) = split(path);
        if !self.folders.contains_key(folder) {
            for above in folder.ancestors() {
                self.folders.entry(above.to_owned()).or_default();
            }
        }
        if let Some(files) = self.folders.get_mut(folder) {
            files.insert(name.to_owned(), seen);
        }
        stamp
    }

    pub fn remove(&mut self, path: &Path) {
        let (folder, name) = split(path);
        if let Some(files) = self.folders.get_mut(folder) {
            files.remove(name);
        }
    }

    /// The files that may differ from what git read. They stay so until they are recorded or removed.
    pub fn changed(&mut self, root: &Path) -> Vec<PathBuf> {
        let Findings { mut changed, lost_folders } = self.check_all(root);
        if !lost_folders.is_empty() {
            let is_lost = |folder: &Path| folder.ancestors().any(|it| lost_folders.contains(it));
            let others = changed.len();
            for (folder, files) in self.folders.iter().filter(|(folder, _)| is_lost(folder)) {
                changed.extend(files.keys().map(|name| folder.join(name)));
            }
            if changed.len() == others {
                self.folders.retain(|folder, _| !is_lost(folder));
            }
        }
        changed
    }

    fn check_all(&mut self, root: &Path) -> Findings {
        let now = Now::read();
        let files: usize = self.folders.values().map(HashMap::len).sum();
        let threads = (files / FILES_FOR_A_THREAD).clamp(1, *THREADS);
        let queue = std::sync::Mutex::new(self.folders.iter_mut());
        let findings = std::sync::Mutex::new(Findings::default());
        let work = || {
            let next = || queue.lock().ok()?.next();
            while let Some((folder, files)) = next() {
                let checked = check_folder(root, folder, files, now);
                let mut findings = findings.lock().unwrap_or_else(|error| error.into_inner());
                match checked {
                    Some(changed) => findings.changed.extend(changed),
                    None => _ = findings.lost_folders.insert(folder.clone()),
                }
            }
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                // This thread does the work of any that cannot be started.
                _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        findings.into_inner().unwrap_or_else(|error| error.into_inner())
    }
}

/// The folder's changed files, or `None` if it is lost.
fn check_folder(root: &Path, folder: &Path, files: &mut Files, now: Now) -> Option<Vec<PathBuf>> {
    let path = root.join(folder);
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let opened = open(&path, flags, Mode::empty()).ok()?;
    let mut changed = Vec::new();
    for (name, seen) in files {
        let present = statat(&opened, name, AtFlags::SYMLINK_NOFOLLOW).ok().map(Stamp::of);
        match *seen {
            Seen::Settled(stamp) if present == Some(stamp) => {}
            Seen::Recent(stamp, content)
                if present == Some(stamp) && hash(&path.join(name), &stamp) == Some(content) =>
            {
                if stamp.has_settled(now) {
                    *seen = Seen::Settled(stamp);
                }
            }
            _ => changed.push(folder.join(name)),
        }
    }
    Some(changed)
}

fn hash(path: &Path, stamp: &Stamp) -> Option<u64> {
    let mut content = Vec::new();
    match stamp.kind {
        FileType::Symlink => content = fs::read_link(path).ok()?.into_os_string().into_vec(),
        FileType::RegularFile if stamp.bytes <= MAX_HASHED_BYTES => {
            // It may have become a pipe meanwhile, which would never open.
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = fs::File::from(open(path, flags, Mode::empty()).ok()?);
            file.take(MAX_HASHED_BYTES).read_to_end(&mut content).ok()?;
        }
        _ => return None,
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(&content);
    Some(hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_write_that_leaves_the_same_stamp_is_found_by_its_content() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("a");
        fs::write(&path, "1").unwrap();
        let first = hash(&path, &Stamp::at(&path).unwrap()).unwrap();
        fs::write(&path, "2").unwrap();
        let seen = Seen::Recent(Stamp::at(&path).unwrap(), first);
        let mut files = Files::from([("a".into(), seen)]);
        let changed = check_folder(dir.path(), Path::new(""), &mut files, Now::read());
        assert_eq!(changed.unwrap(), [Path::new("a")]);
    }
}
