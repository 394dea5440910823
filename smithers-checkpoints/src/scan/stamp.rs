//! Telling from a file's metadata that it has not changed.

use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{FileType, Stat};

const SECOND: i64 = 1_000_000_000;

/// File systems take their time from a clock that ticks more often than this.
const FINE_TICK: i64 = SECOND / 20;
/// The same for those that store only whole seconds, or even ones.
const COARSE_TICK: i64 = 3 * SECOND;

/// Differs after any change to a file, or to the names in a folder, once it has settled.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    inode: u64,
    pub bytes: u64,
    pub mode: u32,
    pub kind: FileType,
    modified_at: i64,
    changed_at: i64,
}

/// A time from before the stamps that it is compared with were taken.
#[derive(Clone, Copy)]
pub(super) struct Now(i64);

impl Now {
    pub fn read() -> Self {
        Self::at(SystemTime::now())
    }

    pub fn at(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as i64)
    }

    pub fn second(self) -> i64 {
        self.0 / SECOND
    }
}

impl Stamp {
    /// It follows no link at the end of the path.
    pub fn at(path: &Path) -> rustix::io::Result<Self> {
        rustix::fs::lstat(path).map(Self::of)
    }

    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub fn of(file: Stat) -> Self {
        let time =
            |seconds: i64, nanoseconds| seconds.wrapping_mul(SECOND).wrapping_add(nanoseconds);
        Self {
            inode: file.st_ino as u64,
            bytes: file.st_size as u64,
            mode: file.st_mode as u32,
            kind: FileType::from_raw_mode(file.st_mode),
            modified_at: time(file.st_mtime as i64, file.st_mtime_nsec as i64),
            changed_at: time(file.st_ctime as i64, file.st_ctime_nsec as i64),
        }
    }

    /// Until the clock has ticked, a second change can leave the same stamp as the first.
    pub fn has_settled(&self, now: Now) -> bool {
        let tick = if self.changed_at % SECOND == 0 { COARSE_TICK } else { FINE_TICK };
        self.changed_at < now.0 - tick
    }
}
