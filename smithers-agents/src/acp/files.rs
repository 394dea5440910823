//! Reading the files in which the CLIs are set up.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agent::{Checkout, Failure, read_text};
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
    checkout: &Checkout,
    names: &[&str],
) -> Result<(), Failure> {
    for folder in checkout.folders() {
        for name in names {
            // Another agent takes hooks from Claude Code's settings, and no permissions.
            let guard_words =
                if name.starts_with(".claude/") { &["\"hooks\""] } else { GUARD_WORDS };
            let path = folder.join(name);
            let mut missing = checkout.files_only_in_main(&path);
            missing.extend(checkout.only_in_main(&path).filter(|file| file.is_file()));
            for file in missing {
                let text = read_text(&file)?.unwrap_or_default();
                let words = format!("{name} {text}").to_lowercase();
                if guard_words.iter().any(|word| words.contains(word)) {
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
