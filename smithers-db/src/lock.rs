//! The operating-system locks that give an execution one owner.
//!
//! Lock files are never deleted: a process that had opened the old file would lock that one, and
//! a second owner the new one.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::engine::stable_hash;
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(5);
const PID_WAIT: Duration = Duration::from_millis(10);
const CHILDREN_TIMEOUT: Duration = Duration::from_secs(30);

/// The lock files of one execution.
pub(crate) struct Locks<'a> {
    execution: &'a str,
    owner: PathBuf,
}

/// Ownership of an execution, until it is dropped.
#[derive(Debug)]
pub(crate) struct OwnerLock(File);

/// The file in which a launcher records the branch that an execution's directory is on.
#[doc(hidden)]
pub fn branch_record(database: &Path, execution: &str) -> PathBuf {
    Locks::new(database, execution).owner.with_extension("branch")
}

/// The file that takes the output of an execution's detached runs.
#[doc(hidden)]
pub fn detached_log(database: &Path, execution: &str) -> PathBuf {
    Locks::new(database, execution).owner.with_extension("log")
}

impl<'a> Locks<'a> {
    pub fn new(database: &Path, execution: &'a str) -> Self {
        let hash = stable_hash(execution);
        let owner = database.with_added_extension("locks").join(format!("{hash:016x}.owner"));
        Self { execution, owner }
    }

    /// The process that owns the execution, if any does.
    pub fn owner(&self) -> Result<Option<u32>> {
        let held = match File::open(&self.owner) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            file => file.and_then(|file| is_owned(&file)),
        };
        Ok(held.map_err(|error| Error::io(&self.owner, &error))?.then(|| self.recorded_pid()))
    }

    /// Becomes the owner, or says who is.
    pub async fn own(&self) -> Result<OwnerLock> {
        let failed = |error| Error::io(&self.owner, &error);
        let file = create(&self.owner).map_err(failed)?;
        // A probe's shared lock also gets in the way, but only for an instant.
        // The wait also gives a winner time to record its pid.
        while !lock_within(&file, PID_WAIT).await.map_err(failed)? {
            if let Some(pid) = self.owner()? {
                return Err(Error::Busy { execution: self.execution.into(), pid });
            }
        }
        let mut lock = OwnerLock(file);
        // The fixed width covers an earlier pid, so the file is never empty or mixed.
        let pid = format!("{:<10}\n", std::process::id());
        lock.0.write_all(pid.as_bytes()).map_err(failed)?;
        Ok(lock)
    }

    /// Takes the lock that watchdogs inherit, once those of the last owner have let go.
    ///
    /// The file keeps its content, in which the last owner has listed its processes.
    pub async fn outlive_children(&self) -> Result<File> {
        let path = self.owner.with_extension("children");
        let failed = |error| Error::io(&path, &error);
        let file = create(&path).map_err(failed)?;
        if !lock_within(&file, CHILDREN_TIMEOUT).await.map_err(failed)? {
            let execution = self.execution.into();
            let seconds = CHILDREN_TIMEOUT.as_secs();
            return Err(Error::ChildrenAlive { execution, lock: path, seconds });
        }
        Ok(file)
    }

    fn recorded_pid(&self) -> u32 {
        fs::read_to_string(&self.owner).unwrap_or_default().trim().parse().unwrap_or_default()
    }
}

impl Drop for OwnerLock {
    fn drop(&mut self) {
        // Closing is not enough while a child, between fork and exec, shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// Locks `file` exclusively, and says whether that was possible within `timeout`.
///
/// It polls, because a blocking call could be neither timed out nor cancelled.
#[doc(hidden)]
pub async fn lock_within(file: &File, timeout: Duration) -> io::Result<bool> {
    let began = Instant::now();
    while !acquired(file.try_lock())? {
        if began.elapsed() >= timeout {
            return Ok(false);
        }
        sleep(POLL).await;
    }
    Ok(true)
}

fn create(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn is_owned(file: &File) -> io::Result<bool> {
    let free = acquired(file.try_lock_shared())?;
    if free {
        file.unlock()?;
    }
    Ok(!free)
}

fn acquired(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
