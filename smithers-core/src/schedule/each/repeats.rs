//! Telling apart the items of a `for` that are their own key and occur more than once.

use std::collections::HashMap;
use std::sync::Arc;

use crate::journal::Repeats;

/// Comes between a key and the number of its occurrence, from the second on.
const SEPARATOR: char = '\u{1f}';

/// Makes `keys` distinct. When a key occurs less often than in the last listing, its earliest
/// occurrences count as the ones that left, so a queue that pops what it has done loses none.
pub(super) fn number_repeats(repeats: &mut Repeats, keys: &mut [Arc<str>]) {
    let mut counts = HashMap::<Arc<str>, u32>::new();
    for key in &*keys {
        *counts.entry(Arc::clone(key)).or_default() += 1;
    }
    for (key, _) in counts.iter().filter(|(_, count)| **count > 1) {
        repeats.entry(Arc::clone(key)).or_default();
    }
    for (key, repeat) in repeats.iter_mut() {
        let count = counts.get(key).copied().unwrap_or(0);
        if repeat.listed > 0 {
            repeat.last += count.saturating_sub(repeat.listed);
        }
        repeat.last = repeat.last.max(count);
        repeat.listed = count;
    }
    for key in keys {
        let (Some(repeat), Some(left)) = (repeats.get(key), counts.get_mut(key)) else {
            continue;
        };
        *left -= 1;
        let number = repeat.last - *left;
        if number > 1 {
            *key = format!("{key}{SEPARATOR}{number}").into();
        }
    }
}

/// A key as its item gave it, and the number that [`number_repeats`] added, if any.
pub(super) fn split_repeat(key: &str) -> (&str, Option<u64>) {
    let numbered = key.rsplit_once(SEPARATOR);
    match numbered.and_then(|(own, number)| Some((own, number.parse().ok()?))) {
        Some((own, number)) => (own, Some(number)),
        None => (key, None),
    }
}
