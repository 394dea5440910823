//! The parts of the words in which a loop says why it ended.

use crate::reactive::Reads;
use crate::secrets::RunSecrets;

/// How many of the values that regions read are told, and how much of each.
const VALUES: usize = 8;
const VALUE_CHARACTERS: usize = 100;

pub(super) fn iterations(count: u32) -> String {
    format!("{count} iteration{}", if count == 1 { "" } else { "s" })
}

/// Such as `, with phase = "test"`, or nothing if no signal was read.
pub(super) fn with_values(reads: &Reads, secrets: &RunSecrets) -> String {
    let all = reads.describe();
    if all.is_empty() {
        return String::new();
    }
    let left_out = all.len().saturating_sub(VALUES);
    let mut told = Vec::new();
    for value in all.into_iter().take(VALUES) {
        // A secret that was cut short would no longer be recognised.
        told.push(abridge(secrets.redacted(value)));
    }
    if left_out > 0 {
        told.push(format!("and {left_out} more"));
    }
    format!(", with {}", told.join(", "))
}

fn abridge(text: String) -> String {
    if text.chars().count() <= VALUE_CHARACTERS {
        return text;
    }
    text.chars().take(VALUE_CHARACTERS - 1).chain(['…']).collect()
}
