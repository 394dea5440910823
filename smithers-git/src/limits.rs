//! Every default and limit of this crate.

use std::time::Duration;

const MIB: usize = 1024 * 1024;

/// How many files are named as left out of a checkpoint, or as changed while a run was stopped.
pub const MAX_FILES_IN_A_NOTICE: usize = 10;
/// A resume looks for changed files in the directories of this many of the newest attempts.
pub const RESUME_CHANGES: u32 = 256;
/// How often a step that is at work stores whether it shares its directory, for after a kill.
pub const SHARING_INTERVAL: Duration = Duration::from_secs(1);
/// How long a statement or a callback is given to end, before a step looks whether it wrote files.
pub const USER_CODE_WAIT: Duration = Duration::from_millis(20);
/// How long one git command may take.
pub const GIT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The most that one git command may print.
pub const GIT_MAX_OUTPUT_BYTES: usize = 64 * MIB;
/// How long a lock file of git's, such as `index.lock`, is awaited.
pub const GIT_LOCK_WAIT: Duration = Duration::from_secs(3);
/// How soon after the start of a change that was cut short a lock file must date from, to count as
/// its remnant.
pub const GIT_REMNANT_WINDOW: Duration = Duration::from_secs(60);
/// How often `<Merge>` runs its check on a target that others keep moving.
pub const MERGE_ROUNDS: u32 = 5;
/// How many of the last lines of a check's or a hook's output go into its failure's message.
pub const CHECK_TAIL_LINES: usize = 200;
/// How long one call of GitHub's API may take.
pub const GITHUB_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// The longest title of a pull request that GitHub takes. A longer one is cut short.
pub const MAX_TITLE_CHARS: usize = 256;
/// The same for its body.
pub const MAX_BODY_CHARS: usize = 65_536;
/// How many of the ignored files that a failed check ran without are named.
pub const MAX_IGNORED_FILES_NAMED: usize = 50;
/// The size of the largest file that is searched for conflict markers before it lands.
pub const MAX_BYTES_SEARCHED_FOR_MARKERS: u64 = 32 * MIB as u64;
/// How many of the last lines of a `setup`'s output go into its failure's message.
pub const SETUP_TAIL_LINES: usize = 20;
/// How many files the changes in a step's result name.
pub const MAX_LISTED_CHANGES: usize = 10_000;
/// How much of a patch `<Diff />` gives.
pub const MAX_DIFF_BYTES: usize = 100 * 1024;
/// How many of the files that it leaves out it names.
pub const MAX_FILES_LEFT_OUT_OF_A_DIFF: usize = 100;
