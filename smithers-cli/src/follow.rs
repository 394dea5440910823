//! Following a run from another process, to its end.

use std::time::{Duration, Instant};

use anyhow::Result;
use smithers_db::Status;
use smithers_db::inspect::Inspection;
use tokio::time::sleep;

use crate::runs;

/// The shortest time between two looks.
const POLL: Duration = Duration::from_millis(200);
/// A long run takes long to read, so the pause is at least this many times as long as the last look.
const PAUSE_FACTOR: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long a process that has recorded its end is given to let go of the execution.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
/// 128 plus SIGKILL. A process that died could not record how.
const DIED: u8 = 137;

/// Looks at a run again and again.
pub struct Follower {
    last_look: Instant,
}

impl Follower {
    pub fn new() -> Self {
        Self { last_look: Instant::now() }
    }

    /// `run` as it is a moment from now.
    pub async fn next(&mut self, run: &Inspection) -> Result<Inspection> {
        sleep((self.last_look.elapsed() * PAUSE_FACTOR).clamp(POLL, LONGEST_PAUSE)).await;
        self.last_look = Instant::now();
        runs::inspect(&run.db, Some(&run.execution.id)).await
    }
}

/// The code that a run which is no longer live exited with. It returns once the run can be resumed.
pub async fn exit_code(run: &Inspection) -> Result<u8> {
    let began = Instant::now();
    while run.has_owner()? && began.elapsed() < RELEASE_TIMEOUT {
        sleep(POLL / 20).await;
    }
    Ok(match (run.execution.status, &run.execution.reason) {
        (Status::Completed | Status::Stopped, _) => 0,
        (Status::Failed, _) => 1,
        (Status::Exhausted, _) => 3,
        (Status::Cancelled, _) => 4,
        (Status::Running | Status::Interrupted, None) => DIED,
        // A refused resume leaves the status as it was, and gives its own reason.
        (Status::Running | Status::Interrupted, Some(reason)) => match signal_in(reason) {
            Some(signal) => signal.saturating_add(128),
            None => 2,
        },
    })
}

fn signal_in(reason: &str) -> Option<u8> {
    reason.strip_prefix("received signal ")?.parse().ok()
}
