//! Changes to a key, as a caller describes them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What happens to a key.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// It gets this value.
    Set(Value),
    /// It is removed.
    Delete,
    /// Parts of its value change, in order. This costs the size of the edits, not of the value.
    Edit(Vec<Edit>),
}

/// A change to one part of a value.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// The way to the part. Empty for the whole value.
    pub path: Vec<Segment>,
    /// What happens there.
    pub op: Op,
}

/// One step into a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Segment {
    /// A field of an object.
    Field(String),
    /// An item of an array.
    Index(usize),
}

/// What an [`Edit`] does.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// Replaces the part. A last field that is missing is added.
    Set(Value),
    /// Appends to the array.
    Push(Value),
    /// Removes the field or the item.
    Remove,
}

impl Edit {
    /// Makes the edit. If the path does not fit, this gives false and leaves `value` as it was.
    pub fn apply(&self, value: &mut Value) -> bool {
        match &self.op {
            Op::Set(new) => set(value, &self.path, new.clone()).is_some(),
            Op::Push(item) => find(value, &self.path)
                .and_then(Value::as_array_mut)
                .map(|items| items.push(item.clone()))
                .is_some(),
            Op::Remove => remove(value, &self.path).is_some(),
        }
    }
}

pub(super) fn find<'v>(value: &'v mut Value, path: &[Segment]) -> Option<&'v mut Value> {
    path.iter().try_fold(value, |value, segment| match segment {
        Segment::Field(name) => value.get_mut(name),
        Segment::Index(index) => value.get_mut(index),
    })
}

/// Gives what was there before, or `None` if the path does not fit.
pub(super) fn set(value: &mut Value, path: &[Segment], new: Value) -> Option<Option<Value>> {
    match path.split_last() {
        Some((Segment::Field(name), above)) => {
            Some(find(value, above)?.as_object_mut()?.insert(name.clone(), new))
        }
        _ => Some(Some(std::mem::replace(find(value, path)?, new))),
    }
}

/// Gives what was there, or `None` if the path does not fit.
pub(super) fn remove(value: &mut Value, path: &[Segment]) -> Option<Value> {
    let (last, above) = path.split_last()?;
    match (find(value, above)?, last) {
        (Value::Object(fields), Segment::Field(name)) => fields.remove(name),
        (Value::Array(items), &Segment::Index(index)) if index < items.len() => {
            Some(items.remove(index))
        }
        _ => None,
    }
}
