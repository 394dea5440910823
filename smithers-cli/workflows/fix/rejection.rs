//! A rejected change stays in the files when the rounds run out. It is remembered, so that a later
//! run does not take the weakened check for the real one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::bail;
use serde::{Deserialize, Serialize};

use super::common::hash::stable_hash;
use super::guard;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// Where the change weakens the check, in the auditor's words.
    pub places: String,
    diff_hash: String,
    /// The files at fault. `None` if the diff does not show them all.
    files: Option<Vec<RejectedFile>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RejectedFile {
    path: PathBuf,
    /// The hashes of the lines that were added or removed, with how often the file then had each.
    lines: LineCounts,
}

type LineCounts = BTreeMap<String, i64>;

impl Rejection {
    /// The files at fault are those of `diff` that `places` names, or else all of them.
    pub fn new(diff: &str, places: &str) -> Self {
        let mut files = None;
        if let Some(mut edits) = edits_in(diff) {
            if edits.iter().any(|(path, _)| places.contains(path)) {
                edits.retain(|(path, _)| places.contains(path));
            }
            files = Some(edits.iter().map(|(path, gain)| RejectedFile::new(path, gain)).collect());
        }
        Self { places: places.to_owned(), diff_hash: stable_hash(diff.as_bytes()), files }
    }

    pub fn is_of(&self, diff: &str) -> bool {
        self.diff_hash == stable_hash(diff.as_bytes())
    }

    /// Fails unless the files show that the change is gone.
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
            "{remaining} may still have a change that an earlier run rejected; take that back with \
             `smithers undo RUN` or by hand. If you have done so, or accept it, add --forget. It \
             weakens the check:\n{}",
            self.places
        )
    }
}

impl RejectedFile {
    fn new(path: &str, gained: &LineCounts) -> Self {
        let path = guard::top().join(path);
        let present = count_lines(&path);
        let mut lines = LineCounts::new();
        for (line, _) in gained.iter().filter(|(_, gain)| **gain != 0) {
            lines.insert(line.clone(), present.get(line).copied().unwrap_or_default());
        }
        Self { path, lines }
    }

    /// Taking the change back alters the count of each of its lines, and other edits do not.
    fn may_have_change(&self) -> bool {
        let present = count_lines(&self.path);
        let is_as_rejected = |(line, count)| present.get(line).unwrap_or(&0) == count;
        self.lines.is_empty() || self.lines.iter().any(is_as_rejected)
    }
}

/// Each file of `diff`, with how many more it has of each line. `None` if any file is not shown whole.
fn edits_in(diff: &str) -> Option<Vec<(&str, LineCounts)>> {
    let mut edits = Vec::new();
    let mut is_in_hunk = false;
    for line in diff.lines() {
        if line.starts_with("diff --git ") {
            edits.push((guard::changed_path(line)?, LineCounts::new()));
            is_in_hunk = false;
        } else if line.starts_with(guard::CUT_SHORT) {
            return None;
        } else if line.starts_with("@@") {
            is_in_hunk = true;
        } else if is_in_hunk && let Some((sign @ ("+" | "-"), text)) = line.split_at_checked(1) {
            let (_, gained) = edits.last_mut()?;
            let gain = if sign == "+" { 1 } else { -1 };
            *gained.entry(stable_hash(text.as_bytes())).or_default() += gain;
        }
    }
    Some(edits)
}

/// A file that is gone has no lines.
fn count_lines(file: &Path) -> LineCounts {
    let mut counts = LineCounts::new();
    for line in String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).lines() {
        *counts.entry(stable_hash(line.as_bytes())).or_default() += 1;
    }
    counts
}
