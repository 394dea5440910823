//! The difference between two texts, line by line.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

/// The unchanged lines to keep around a change.
const CONTEXT: usize = 3;

/// The changed lines and their neighbours, each with `+`, `-` or a space. `…` marks a gap.
pub fn lines(old: &str, new: &str) -> Vec<(char, String)> {
    let old: Vec<_> = old.lines().collect();
    let new: Vec<_> = new.lines().collect();
    let diff = TextDiff::configure().timeout(Duration::from_millis(100)).diff_slices(&old, &new);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(CONTEXT) {
        if !lines.is_empty() {
            lines.push(('…', String::new()));
        }
        for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
            let sign = match change.tag() {
                ChangeTag::Insert => '+',
                ChangeTag::Delete => '-',
                ChangeTag::Equal => ' ',
            };
            lines.push((sign, change.value().to_owned()));
        }
    }
    lines
}
