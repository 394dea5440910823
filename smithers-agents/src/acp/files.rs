//! Reading the files that the CLIs keep: their settings, and the logs of their sessions.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agent::{Checkout, Failure, Settings, read_text};
use crate::json;

/// A file of set-up with one of these in its name or its text may restrict the agent.
const GUARD_WORDS: &[&str] = &[
    "denied",
    "deny",
    "exclude",
    "hook",
    "permission",
    "plugin",
    "policy",
    "sandbox",
    "\"tools\"",
];

/// A log of JSON lines that a CLI is still writing, and may not have created yet.
pub(super) struct Log {
    path: PathBuf,
    reader: Option<BufReader<File>>,
    /// A line that was only partly written when it was read.
    line: Vec<u8>,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, reader: None, line: Vec::new() }
    }

    /// The next record, if a whole one has been written.
    pub fn next_record(&mut self) -> Option<Value> {
        if self.reader.is_none() {
            self.reader = Some(BufReader::new(File::open(&self.path).ok()?));
        }
        let reader = self.reader.as_mut()?;
        while reader.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            let record = json::parse(&String::from_utf8_lossy(&self.line));
            self.line.clear();
            if let Ok(record) = record {
                return Some(record);
            }
        }
        None
    }
}

/// The paths in a folder, in order. A folder that is missing has none.
pub(super) fn entries(dir: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Ok(entries) = dir.read_dir() {
        paths.extend(entries.flatten().map(|entry| entry.path()));
    }
    paths.sort_unstable();
    paths
}

/// Refuses a worktree that lacks one of the main checkout's files of set-up, if that may hold a
/// guard. `names` are files or folders.
pub(super) fn check_worktree(
    agent: &str,
    settings: &Settings,
    names: &[&str],
) -> Result<(), Failure> {
    let checkout = Checkout::of(settings);
    for folder in checkout.folders() {
        for name in names {
            let path = folder.join(name);
            let mut missing = checkout.files_only_in_main(&path);
            missing.extend(checkout.only_in_main(&path).filter(|file| file.is_file()));
            for file in missing {
                let text = read_text(&file)?.unwrap_or_default();
                let words = format!("{name} {text}").to_lowercase();
                if GUARD_WORDS.iter().any(|word| words.contains(word)) {
                    return Err(Failure::settings(format!(
                        "{agent} would run without the guards in `{}`, which this worktree lacks; \
                         commit that file, or add it to the worktree's `copy`",
                        file.display()
                    )));
                }
            }
        }
    }
    Ok(())
}

/// A file of JSON that may have comments, or null if it is missing or empty.
pub(super) fn read_settings(path: &Path) -> Result<Value, Failure> {
    let text = without_comments(&read_text(path)?.unwrap_or_default());
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    json::parse_file(&text).map_err(|error| {
        Failure::settings(format!("`{}` is not valid JSON ({error}); correct it", path.display()))
    })
}

pub(super) fn without_comments(mut text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut is_in_string = false;
    let mut is_escaped = false;
    while let Some(next) = text.chars().next() {
        if !is_in_string && text.starts_with("//") {
            text = text.find('\n').map_or("", |end| &text[end..]);
        } else if !is_in_string && let Some(comment) = text.strip_prefix("/*") {
            text = comment.split_once("*/").map_or("", |(_, rest)| rest);
        } else {
            is_in_string ^= next == '"' && !is_escaped;
            is_escaped = is_in_string && next == '\\' && !is_escaped;
            kept.push(next);
            text = &text[next.len_utf8()..];
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn comments_go_and_strings_stay() {
        let text = "{/* a */\"url\": \"http://x/*y*/\\\"//\\\\\" // b\n} // 語";
        assert_eq!(super::without_comments(text), "{\"url\": \"http://x/*y*/\\\"//\\\\\" \n} ");
    }
}
