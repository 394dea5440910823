//! The run's own log and database, which are never part of its work.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{FileType, fstat};

/// The device and the inode of a file.
type FileId = (u64, u64);

static FIRST_LOGS: LazyLock<Vec<FileId>> = LazyLock::new(logs);

/// Keeps the files that standard output and error go to now out of checkpoints, even once the two
/// have been redirected.
pub fn remember_logs() {
    LazyLock::force(&FIRST_LOGS);
}

/// The files that this process's standard output and error go to.
#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
fn logs() -> Vec<FileId> {
    let streams = [fstat(std::io::stdout()), fstat(std::io::stderr())].into_iter().flatten();
    let files =
        streams.filter(|file| FileType::from_raw_mode(file.st_mode) == FileType::RegularFile);
    files.map(|file| (file.st_dev as u64, file.st_ino as u64)).collect()
}

/// Recognises this process's log, and a database with the files that go with it.
pub struct OwnFiles {
    logs: Vec<FileId>,
    database: Option<PathBuf>,
    /// The store of a database in memory.
    pub(crate) temporary_store: Option<PathBuf>,
}

impl OwnFiles {
    /// The path of the `database` must be canonical.
    pub fn new(database: Option<PathBuf>) -> Self {
        Self { logs: [&FIRST_LOGS[..], &logs()].concat(), database, temporary_store: None }
    }

    /// If not, there is no need to ask about any file in `dir`.
    pub fn may_be_in(&self, dir: &Path) -> bool {
        let is_among_files = |database: &PathBuf| {
            database.strip_prefix(dir).is_ok_and(|below| !below.starts_with(".git"))
        };
        !self.logs.is_empty() || self.database.as_ref().is_some_and(is_among_files)
    }

    /// Whether `file`, which is at the absolute `path`, is one of them.
    pub fn has(&self, path: &Path, file: &Metadata) -> bool {
        self.logs.contains(&(file.dev(), file.ino()))
            || self.temporary_store.as_ref().is_some_and(|store| path.starts_with(store))
            || self.database.as_ref().is_some_and(|database| goes_with(database, path))
    }
}

fn goes_with(database: &Path, path: &Path) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    path.strip_prefix(database.as_os_str().as_encoded_bytes()).is_some_and(|suffix| {
        matches!(suffix, b"" | b"-wal" | b"-shm" | b"-journal")
            || suffix.starts_with(b".locks/")
            || suffix.starts_with(b"-checkpoints/")
    })
}
