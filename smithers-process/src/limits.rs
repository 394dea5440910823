//! Every default and limit of this crate.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// How long a command may take.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// How long output is awaited from processes that outlive the one that was started.
pub const OUTPUT_GRACE: Duration = Duration::from_secs(1);
/// The time between SIGINT and SIGTERM, for a process that is interrupted first.
pub const INTERRUPT_GRACE: Duration = Duration::from_secs(5);
/// The time between SIGTERM and SIGKILL.
pub const TERM_GRACE: Duration = Duration::from_secs(3);
/// How long a process may survive SIGKILL before that is reported as an error.
pub const KILL_WAIT: Duration = Duration::from_secs(30);
/// How long bubblewrap may take to show that it works.
pub const SANDBOX_PROBE_TIMEOUT: Duration = Duration::from_secs(60);

/// The longest line that an agent may print.
pub const MAX_LINE_BYTES: usize = 64 * MIB;
/// How many lines may wait for a process to read them.
pub const MAX_UNREAD_LINES: usize = 1024;
/// How much of a command's output is kept: half from its start and half from its end.
pub const MAX_OUTPUT_BYTES: usize = MIB;
/// How much of an agent's standard error is kept for error messages.
pub const MAX_STDERR_BYTES: usize = 4 * KIB;
