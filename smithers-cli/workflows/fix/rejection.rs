//! A rejected change stays in the files when the rounds run out. It is remembered, so that a later
//! run does not take the weakened check for the real one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::bail;
use serde::{Deserialize, Serialize};
use smithers::agents::git::DIFF_CUT_SHORT;

use super::common::hash::stable_hash;
use super::guard;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// Where the change weakens the check, in the auditor's words.
    pub places: String,
    /// The id of the run that made the change.
    run: String,
    diff_hash: String,
    /// The files at fault. `None` if the diff does not show them all.
    files: Option<Vec<RejectedFile>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RejectedFile {
    path: PathBuf,
    is_new: bool,
    content_hash: String,
    /// The lines that were added, with how often the file had each before the change.
    added: LineCounts,
    /// The same for the lines that were removed.
    removed: LineCounts,
}

/// What a diff shows of one file.
struct Edit<'d> {
    path: &'d str,
    is_new: bool,
    /// How many more it has of each line, which is negative for one that was removed.
    gains: LineCounts,
}

/// A number for each [`line_key`].
type LineCounts = BTreeMap<String, i64>;

impl Rejection {
    /// The files at fault are those of `diff` that `places` names, or all of them if a line of
    /// `places` names none.
    pub fn new(run: &str, diff: &str, places: &str) -> Self {
        let mut files = None;
        if let Some(mut edits) = edits_in(diff) {
            if places.lines().all(|place| edits.iter().any(|edit| edit.is_named_in(place))) {
                edits.retain(|edit| edit.is_named_in(places));
            }
            files = Some(edits.into_iter().map(RejectedFile::new).collect());
        }
        let diff_hash = stable_hash(diff.as_bytes());
        Self { places: places.to_owned(), run: run.to_owned(), diff_hash, files }
    }

    /// Whether all that was at fault is surely as the auditor saw it. An equal `diff` shows that
    /// only if the last round `is_idle`, as a long one is cut short.
    pub fn is_untouched(&self, diff: &str, is_idle: bool) -> bool {
        let is_same_diff = is_idle && self.diff_hash == stable_hash(diff.as_bytes());
        is_same_diff
            || self.files.as_ref().is_some_and(|it| it.iter().all(RejectedFile::is_untouched))
    }

    /// Fails unless the files show that the whole change is gone.
    pub fn require_taken_back(&self) -> anyhow::Result<()> {
        let remaining = match &self.files {
            Some(files) => {
                let file = files.iter().find(|file| file.may_have_change());
                file.map(|file| file.path.display().to_string())
            }
            None => Some("this directory".to_owned()),
        };
        let Some(remaining) = remaining else { return Ok(()) };
        bail!(
            "{remaining} may still have a change that was rejected. Take it back with `smithers undo \
             {}` or by hand, and add --fresh. If you have done so, or accept it, add --forget. It \
             weakens the check:\n{}",
            self.run,
            self.places
        )
    }
}

impl RejectedFile {
    fn new(edit: Edit) -> Self {
        let path = guard::top().join(edit.path);
        let content = content_of(&path);
        let present = count_lines(&content);
        let mut added = LineCounts::new();
        let mut removed = LineCounts::new();
        for (line, gain) in edit.gains {
            let before = present.get(&line).unwrap_or(&0) - gain;
            if gain > 0 {
                added.insert(line, before);
            } else if gain < 0 {
                removed.insert(line, before);
            }
        }
        Self { path, is_new: edit.is_new, content_hash: stable_hash(&content), added, removed }
    }

    fn is_untouched(&self) -> bool {
        // A change that is in no line, such as a new mode, may not be in the content either.
        self.has_lines() && self.content_hash == stable_hash(&content_of(&self.path))
    }

    fn may_have_change(&self) -> bool {
        if self.is_new && !self.path.exists() {
            return false;
        }
        let present = count_lines(&content_of(&self.path));
        let count = |line| present.get(line).unwrap_or(&0);
        !self.has_lines()
            || self.added.iter().any(|(line, before)| count(line) > before)
            || self.removed.iter().any(|(line, before)| count(line) < before)
    }

    fn has_lines(&self) -> bool {
        !self.added.is_empty() || !self.removed.is_empty()
    }
}

impl Edit<'_> {
    fn is_named_in(&self, text: &str) -> bool {
        let name = self.path.rsplit_once('/').map_or(self.path, |(_, name)| name);
        text.contains(name)
    }
}

/// `None` if any file of `diff` is not shown whole.
fn edits_in(diff: &str) -> Option<Vec<Edit<'_>>> {
    let mut edits = Vec::new();
    let mut is_in_hunk = false;
    for line in diff.lines() {
        if line.starts_with("diff --git ") {
            let path = guard::changed_path(line)?;
            edits.push(Edit { path, is_new: false, gains: LineCounts::new() });
            is_in_hunk = false;
        } else if line == DIFF_CUT_SHORT {
            return None;
        } else if line.starts_with("new file mode ") {
            edits.last_mut()?.is_new = true;
        } else if line.starts_with("@@") {
            is_in_hunk = true;
        } else if is_in_hunk
            && let Some((sign @ ("+" | "-"), text)) = line.split_at_checked(1)
            && let Some(key) = line_key(text)
        {
            let gain = if sign == "+" { 1 } else { -1 };
            *edits.last_mut()?.gains.entry(key).or_default() += gain;
        }
    }
    Some(edits)
}

/// A file that is gone is empty.
fn content_of(file: &Path) -> Vec<u8> {
    fs::read(file).unwrap_or_default()
}

fn count_lines(content: &[u8]) -> LineCounts {
    let mut counts = LineCounts::new();
    for key in String::from_utf8_lossy(content).lines().filter_map(line_key) {
        *counts.entry(key).or_default() += 1;
    }
    counts
}

/// Spaces and blank lines do not count, so that a formatter does not seem to take a change back.
fn line_key(line: &str) -> Option<String> {
    let text: String = line.split_whitespace().collect();
    (!text.is_empty()).then(|| stable_hash(text.as_bytes()))
}
