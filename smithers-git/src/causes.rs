//! The failures that more work in the worktree can mend.

use std::fmt;

use serde::{Deserialize, Serialize};
use smithers_core::{Cause, Failure};
use smithers_process::Ending;

use crate::limits::CHECK_TAIL_LINES;

/// The [cause](Failure::cause) when files hold conflicts. Its message suits a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    /// Relative to the top of the work tree.
    pub files: Vec<String>,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the merge left conflicts in {}; edit each to keep what both sides meant, and remove \
             the conflict markers. One without markers is binary, or one side deleted or moved it: \
             write it as it should be, or else `git add` or `git rm` it",
            quote_paths(&self.files)
        )
    }
}

impl Cause for Conflict {
    const NAME: &'static str = "conflict";
}

/// The [cause](Failure::cause) when a `<Merge>`'s check does not pass. Its message suits a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckFailed {
    /// The command line.
    pub check: String,
    /// How it ended.
    pub ending: Ending,
    /// What it printed, to standard output and error.
    pub output: String,
}

impl fmt::Display for CheckFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let output = self.output.trim_end();
        let cut = output.rmatch_indices('\n').nth(CHECK_TAIL_LINES - 1);
        let tail = cut.map_or(output, |(at, _)| &output[at + 1..]);
        write!(f, "on the merged files, `{}` {}", self.check, self.ending)?;
        if tail.is_empty() { Ok(()) } else { write!(f, ":\n{tail}") }
    }
}

impl Cause for CheckFailed {
    const NAME: &'static str = "check_failed";
}

/// Whether `failure` is a [`Conflict`] or a [`CheckFailed`], which an agent can be asked to mend.
///
/// With `<Try only={needs_repair}>`, what only the user can mend still fails the run.
pub fn needs_repair(failure: &Failure) -> bool {
    failure.cause::<Conflict>().is_some() || failure.cause::<CheckFailed>().is_some()
}

/// File names for a message, escaped because an agent may have chosen them.
pub(crate) fn quote_paths<'a>(files: impl IntoIterator<Item = &'a String>) -> String {
    files.into_iter().map(|file| format!("{file:?}")).collect::<Vec<_>>().join(", ")
}
