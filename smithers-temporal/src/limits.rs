//! Every default and limit of this crate.

use std::time::Duration;

/// How many steps a worker runs at once.
pub const SLOTS: u16 = 4;
/// How long a worker may be silent before it counts as lost.
pub const LOST_AFTER: Duration = Duration::from_secs(60);
/// The least that `lost_after` may be, which allows for a late heartbeat or two.
pub const MIN_LOST_AFTER: Duration = Duration::from_secs(3);
/// How often a command is run again after losing its worker. An agent goes by its `retries`.
pub const COMMAND_RETRIES: u32 = 3;

/// How long a Temporal server or a git remote that does not answer is tried.
pub const RETRY_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// The same, for a git remote that a step has not yet used, where a wrong URL or key is the likely
/// cause.
pub const FIRST_RETRY_TIMEOUT: Duration = Duration::from_secs(20);
/// The first wait between such tries. Each is twice the last.
pub const RETRY_WAIT: Duration = Duration::from_millis(250);
/// The longest wait between them.
pub const MAX_RETRY_WAIT: Duration = Duration::from_secs(5);
/// How long one call to the server may take.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a worker's request for a step may take. The server answers within a minute.
pub const POLL_TIMEOUT: Duration = Duration::from_secs(70);

/// How often a worker sends progress, and so learns of a cancellation.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// How much progress one heartbeat carries. Past this, it moves to the git remote.
pub const PAGE_BYTES: usize = 64 * 1024;
/// How long the engine waits for news of a step before it asks afresh.
pub const WATCH_INTERVAL: Duration = Duration::from_secs(2);
/// How long a step waits for a worker before that is reported.
pub const UNCLAIMED_NOTICE: Duration = Duration::from_secs(5);
/// How often that is said again.
pub const UNCLAIMED_REMINDER: Duration = Duration::from_secs(5 * 60);
/// Temporal needs a limit on each activity. A step's own `timeout` is kept by its worker.
pub const ACTIVITY_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// How much of a step's execution and path goes into its activity's id.
pub const MAX_LABEL_BYTES: usize = 200;
/// How long a new worker waits for the processes of a killed one to leave its folder.
pub const FOLDER_WAIT: Duration = Duration::from_secs(10);
