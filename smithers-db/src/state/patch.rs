//! What changed between two versions of a value, as history stores it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::edit::{Segment, find, remove, set};

/// One step of a patch. Each starts with the path that it applies to.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Step {
    Set(Vec<Segment>, Value),
    Remove(Vec<Segment>),
    /// At this index of an array, replaces this many items.
    Items(Vec<Segment>, usize, usize, Vec<Value>),
    /// At this offset of a string, replaces this many bytes.
    Text(Vec<Segment>, usize, usize, String),
}

/// What a value weighs apart from its contents.
const VALUE_WEIGHT: usize = 8;

/// About the bytes that a value takes as text. Unlike those, it is quick to keep up to date.
pub(super) fn weight(value: &Value) -> usize {
    VALUE_WEIGHT
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(fields) => {
                fields.iter().map(|(name, value)| name.len() + weight(value)).sum()
            }
            _ => 0,
        }
}

fn name_weight(segment: &Segment) -> usize {
    match segment {
        Segment::Field(name) => name.len(),
        Segment::Index(_) => 0,
    }
}

impl Step {
    pub fn weight(&self) -> usize {
        let (path, content) = match self {
            Self::Set(path, value) => (path, weight(value)),
            Self::Remove(path) => (path, 0),
            Self::Items(path, _, _, items) => (path, items.iter().map(weight).sum()),
            Self::Text(path, _, _, text) => (path, text.len()),
        };
        let path: usize = path.iter().map(|segment| name_weight(segment) + VALUE_WEIGHT).sum();
        2 * VALUE_WEIGHT + path + content
    }

    /// Applies the step to `value` and keeps `total`, its weight, right. `None` if it does not fit.
    pub fn apply(self, value: &mut Value, total: &mut usize) -> Option<()> {
        let (added, removed) = match self {
            Self::Set(path, new) => {
                let added = weight(&new);
                match set(value, &path, new)? {
                    Some(old) => (added, weight(&old)),
                    None => (added + name_weight(path.last()?), 0),
                }
            }
            Self::Remove(path) => (0, weight(&remove(value, &path)?) + name_weight(path.last()?)),
            Self::Items(path, at, count, new) => {
                let items = find(value, &path)?.as_array_mut()?;
                let range = at..at.checked_add(count)?;
                let removed = items.get(range.clone())?.iter().map(weight).sum();
                let added = new.iter().map(weight).sum();
                items.splice(range, new);
                (added, removed)
            }
            Self::Text(path, at, count, new) => {
                let Value::String(text) = find(value, &path)? else { return None };
                let range = at..at.checked_add(count)?;
                text.get(range.clone())?;
                text.replace_range(range, &new);
                (new.len(), count)
            }
        };
        *total = *total + added - removed;
        Some(())
    }
}
