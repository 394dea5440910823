//! Recognising a full disk, and giving back the space that a failed checkpoint took.

use std::fs;
use std::path::Path;

use crate::store::Store;

/// A write that has just run out of space leaves less than this.
const FREE_WHEN_FULL: u64 = 1 << 20;

pub(crate) fn is_disk_full(path: &Path) -> bool {
    let disk = rustix::fs::statvfs(path);
    disk.is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < FREE_WHEN_FULL)
}

impl Store {
    /// A git that runs out of space leaves the object that it was writing. That would keep the disk
    /// full, for the run's database and for the user.
    ///
    /// It may remove what another process is writing, but on a full disk that fails anyway.
    pub(crate) fn free_full_disk(&self) {
        if !is_disk_full(self.dir()) {
            return;
        }
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        for folder in entries(&self.dir().join("objects")) {
            for file in entries(&folder.path()) {
                if file.file_name().as_encoded_bytes().starts_with(b"tmp_") {
                    _ = fs::remove_file(file.path());
                }
            }
        }
    }
}
