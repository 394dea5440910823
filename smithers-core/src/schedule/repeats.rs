//! Telling apart the items of a `for` that are their own key and occur more than once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Comes between a key and the number of its occurrence, from the second on.
const SEPARATOR: char = '\u{1f}';

/// The keys that an iterable has had more than once.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Repeats(BTreeMap<Arc<str>, Repeat>);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Repeat {
    /// How often the key was in the last listing.
    listed: u32,
    /// The number of its last occurrence there.
    last: u32,
}

impl Repeats {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes `keys` distinct. When a key occurs less often than in the last listing, its earliest
    /// occurrences count as the ones that left, so a queue that pops what it has done loses none.
    pub fn number(&mut self, keys: &mut [Arc<str>]) {
        let mut counts = HashMap::<Arc<str>, u32>::new();
        for key in &*keys {
            *counts.entry(Arc::clone(key)).or_default() += 1;
        }
        for (key, _) in counts.iter().filter(|(_, count)| **count > 1) {
            self.0.entry(Arc::clone(key)).or_default();
        }
        for (key, repeat) in &mut self.0 {
            let count = counts.get(key).copied().unwrap_or(0);
            if repeat.listed > 0 {
                repeat.last += count.saturating_sub(repeat.listed);
            }
            repeat.last = repeat.last.max(count);
            repeat.listed = count;
        }
        for key in keys {
            let (Some(repeat), Some(left)) = (self.0.get(key), counts.get_mut(key)) else {
                continue;
            };
            *left -= 1;
            let number = repeat.last - *left;
            if number > 1 {
                *key = format!("{key}{SEPARATOR}{number}").into();
            }
        }
    }
}

/// A key as its item gave it, and the number that [`Repeats::number`] added, if any.
pub(super) fn split(key: &str) -> (&str, Option<u32>) {
    let numbered = key.rsplit_once(SEPARATOR);
    match numbered.and_then(|(own, number)| Some((own, number.parse().ok()?))) {
        Some((own, number)) => (own, Some(number)),
        None => (key, None),
    }
}
