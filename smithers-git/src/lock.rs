//! Smithers' own file locks on a repository, which exclude other steps and other processes.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use smithers_db::engine::lock_within;

use crate::files::create_folder_of;

/// Waits for a lock, which is then held until every duplicate of the file is closed.
pub(crate) async fn lock(path: &Path) -> Result<File> {
    let file = open(path)?;
    lock_within(&file, Duration::MAX).await.with_context(|| could_not_lock(path))?;
    Ok(file)
}

/// A lock that was taken without waiting. Dropping it releases it.
pub(crate) struct HeldLock(File);

impl HeldLock {
    /// `None` if someone else holds it.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(error) => Err(error).with_context(|| could_not_lock(path)),
        }
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that is between fork and exec shares the descriptor.
        let _ = self.0.unlock();
    }
}

fn open(path: &Path) -> Result<File> {
    let failed = || format!("could not open `{}`", path.display());
    create_folder_of(path).with_context(failed)?;
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options.open(path).with_context(failed)
}

fn could_not_lock(path: &Path) -> String {
    format!("could not lock `{}`", path.display())
}
