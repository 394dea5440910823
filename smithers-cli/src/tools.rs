//! What agents' tool calls and changed values amount to.

use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

/// The unchanged lines to keep around a change.
const CONTEXT: usize = 3;

/// The text before and after, if the call edits or writes a file.
pub fn edit(input: &Value) -> Option<(&str, &str)> {
    input.get("file_path")?;
    match input["content"].as_str() {
        Some(content) => Some(("", content)),
        None => input["old_string"].as_str().zip(input["new_string"].as_str()),
    }
}

/// The changed lines and their neighbours, each with `+`, `-` or a space. `…` marks a gap.
pub fn diff(old: &str, new: &str) -> Vec<(char, String)> {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let diff = TextDiff::configure().timeout(Duration::from_millis(100)).diff_slices(&old, &new);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(CONTEXT) {
        if !lines.is_empty() {
            lines.push(('…', String::new()));
        }
        lines.extend(group.iter().flat_map(|op| diff.iter_changes(op)).map(|change| {
            let sign = match change.tag() {
                ChangeTag::Insert => '+',
                ChangeTag::Delete => '-',
                ChangeTag::Equal => ' ',
            };
            (sign, change.value().to_owned())
        }));
    }
    lines
}
