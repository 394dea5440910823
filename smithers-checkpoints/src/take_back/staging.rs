//! The folder in which a take-back's files are written in full, before any is moved into place.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use smithers_db::engine::lock_within;

use super::trees::Entries;
use crate::diff::Difference;
use crate::scratch_index::ScratchIndex;
use crate::work_tree::WorkTree;

/// It is in the directory itself, as a file can be renamed only within its file system.
const FOLDER: &str = ".smithers-take-back";
/// Git never lists what is below this name, so no scan, status or commit sees the files.
const HIDDEN: &str = ".git";

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// Holds both versions of each difference, until it is dropped.
pub(super) struct Staging {
    folder: PathBuf,
    /// The directory, which one take-back at a time has locked.
    lock: File,
}

/// Removes the folder that a killed take-back left in `root`.
pub(crate) fn clear_abandoned(root: &Path) {
    let folder = root.join(FOLDER);
    if folder.symlink_metadata().is_ok()
        && let Ok(lock) = File::open(root)
        && lock.try_lock().is_ok()
    {
        drop(Staging { folder, lock });
    }
}

impl Staging {
    pub async fn fill(files: &WorkTree, differences: &[Difference]) -> Result<Self> {
        let lock = File::open(files.root())?;
        ensure!(
            lock_within(&lock, LOCK_TIMEOUT).await.context("cannot lock it")?,
            "another process has had it locked for a minute; let that end, and try again"
        );
        let staging = Self { folder: files.root().join(FOLDER), lock };
        _ = fs::remove_dir_all(&staging.folder);
        // What is to replace a private file must not be readable on its way there.
        let made = DirBuilder::new().mode(0o700).create(&staging.folder);
        made.and_then(|()| fs::create_dir(staging.dir())).context("cannot write there")?;

        // Writing the old versions too proves that the store can bring them back.
        let mut entries = Entries::new();
        for (number, difference) in differences.iter().enumerate() {
            for (side, entry) in [("old", &difference.old), ("new", &difference.new)] {
                if entry.is_some() {
                    entries.insert(name(side, number), entry.clone());
                }
            }
        }
        let index = ScratchIndex::empty(files.store())?;
        index.set(entries.iter().map(|(path, entry)| (&**path, entry.as_ref())).collect()).await?;
        index.write_files(&staging.dir()).await.context("no file was touched")?;
        Ok(staging)
    }

    pub fn dir(&self) -> PathBuf {
        self.folder.join(HIDDEN)
    }

    /// A copy of what the plan found for the difference with this number.
    pub fn old_file(&self, number: usize) -> PathBuf {
        self.dir().join(name("old", number))
    }

    /// What is to take its place.
    pub fn new_file(&self, number: usize) -> PathBuf {
        self.dir().join(name("new", number))
    }
}

fn name(side: &str, number: usize) -> PathBuf {
    format!("{side}-{number}").into()
}

impl Drop for Staging {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.folder);
        // Closing is not enough while a child, between fork and exec, shares the descriptor.
        _ = self.lock.unlock();
    }
}
