//! The failures that more work in the worktree can mend.

use std::fmt;
use std::path::PathBuf;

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
            "there are conflict markers or unresolved conflicts in {}; edit each to keep what both \
             sides meant, and remove the markers. One without markers is binary, or one side \
             deleted or moved it: write it as it should be, or else `git add` or `git rm` it",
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
    /// The first of the files that were out of its way, as they would not land.
    #[serde(default)]
    pub ignored: Vec<IgnoredFile>,
}

/// A file or an empty folder that git would not commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IgnoredFile {
    /// Relative to the top of the work tree. A folder's ends in `/`.
    pub path: String,
    /// The rule that ignores it, such as `.gitignore:3:lib/`.
    pub rule: Option<String>,
}

impl fmt::Display for CheckFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "on the merged files, `{}` {}", self.check, self.ending)?;
        write_tail(f, &self.output)?;
        if !self.ignored.is_empty() {
            f.write_str(
                "\nIt ran without these, which would not land. If it needs one, move it or change \
                 the rule:",
            )?;
        }
        for IgnoredFile { path, rule } in &self.ignored {
            match rule {
                Some(rule) => write!(f, "\n- {path:?}, ignored by {rule:?}")?,
                None if path.ends_with('/') => write!(f, "\n- {path:?}, an empty folder")?,
                None => write!(f, "\n- {path:?}")?,
            }
        }
        Ok(())
    }
}

impl Cause for CheckFailed {
    const NAME: &'static str = "check_failed";
}

/// The [cause](Failure::cause) when one of the repository's hooks refuses. Its message suits a
/// prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HookFailed {
    /// Its name, such as `pre-commit`.
    pub hook: String,
    /// How it ended.
    pub ending: Ending,
    /// What it printed, to standard output and error.
    pub output: String,
}

impl fmt::Display for HookFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the repository's `{}` hook {}", self.hook, self.ending)?;
        write_tail(f, &self.output)
    }
}

impl Cause for HookFailed {
    const NAME: &'static str = "hook_failed";
}

/// The [cause](Failure::cause) when work would be broken or missing in a clone, such as a change
/// inside a submodule. Its message suits a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CannotLand {
    /// What is wrong, and how to mend it.
    pub reason: String,
    /// Relative to the top of the work tree.
    pub files: Vec<String>,
}

impl CannotLand {
    pub(crate) fn because(reason: impl Into<String>, files: &[PathBuf]) -> anyhow::Error {
        let files = files.iter().map(|file| file.to_string_lossy().into_owned()).collect();
        Failure::caused_by(&Self { reason: reason.into(), files }).into()
    }
}

impl fmt::Display for CannotLand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.files.is_empty() {
            write!(f, "{}: ", quote_paths(&self.files))?;
        }
        f.write_str(&self.reason)
    }
}

impl Cause for CannotLand {
    const NAME: &'static str = "cannot_land";
}

/// Writes the last lines of a process's output, if it printed any.
fn write_tail(f: &mut fmt::Formatter<'_>, output: &str) -> fmt::Result {
    let output = output.trim_end();
    let cut = output.rmatch_indices('\n').nth(CHECK_TAIL_LINES - 1);
    let tail = cut.map_or(output, |(at, _)| &output[at + 1..]);
    if tail.is_empty() { Ok(()) } else { write!(f, ":\n{tail}") }
}

/// Whether an agent can be asked to mend `failure`: it is a [`Conflict`], a [`CheckFailed`], a
/// [`HookFailed`] or a [`CannotLand`].
///
/// With `<Try only={needs_repair}>`, what only the user can mend still fails the run.
pub fn needs_repair(failure: &Failure) -> bool {
    failure.cause::<Conflict>().is_some()
        || failure.cause::<CheckFailed>().is_some()
        || failure.cause::<HookFailed>().is_some()
        || failure.cause::<CannotLand>().is_some()
}

/// File names for a message, escaped because an agent may have chosen them.
pub(crate) fn quote_paths<'a>(files: impl IntoIterator<Item = &'a String>) -> String {
    files.into_iter().map(|file| format!("{file:?}")).collect::<Vec<_>>().join(", ")
}
