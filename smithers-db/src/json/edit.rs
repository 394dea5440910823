//! Changes to parts of a JSON value. Stores describe their writes in these, and the history stores them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    /// Adds or replaces an entry of a map, which is the last field of the path.
    Insert(Value),
    /// Appends to the array.
    Push(Value),
    /// Removes the field or the item.
    Remove,
}

impl Op {
    /// What it writes, if anything.
    pub fn value(&self) -> Option<&Value> {
        match self {
            Self::Set(value) | Self::Insert(value) | Self::Push(value) => Some(value),
            Self::Remove => None,
        }
    }
}

impl Edit {
    /// Whether `whole` has the place that this names. A `Serialize` of a user's own may have
    /// renamed or left out the field that a store's write went to.
    pub fn fits(&self, whole: &Value) -> bool {
        let existing = match (&self.op, self.path.split_last()) {
            (Op::Insert(_), Some((_, above))) => above,
            _ => &self.path,
        };
        let place = existing.iter().try_fold(whole, |value, segment| match segment {
            Segment::Field(name) => value.get(name),
            Segment::Index(index) => value.get(index),
        });
        place.is_some_and(|place| match self.op {
            Op::Push(_) => place.is_array(),
            Op::Insert(_) => place.is_object(),
            Op::Set(_) | Op::Remove => true,
        })
    }

    /// Makes the edit. If the path does not fit, this gives false and leaves `value` as it was.
    pub fn apply(&self, value: &mut Value) -> bool {
        match &self.op {
            Op::Set(new) | Op::Insert(new) => set(value, &self.path, new.clone()).is_some(),
            Op::Push(item) => find(value, &self.path)
                .and_then(Value::as_array_mut)
                .map(|items| items.push(item.clone()))
                .is_some(),
            Op::Remove => remove(value, &self.path).is_some(),
        }
    }
}

pub(crate) fn find<'v>(value: &'v mut Value, path: &[Segment]) -> Option<&'v mut Value> {
    path.iter().try_fold(value, |value, segment| match segment {
        Segment::Field(name) => value.get_mut(name),
        Segment::Index(index) => value.get_mut(index),
    })
}

/// Gives what was there before, or `None` if the path does not fit.
pub(crate) fn set(value: &mut Value, path: &[Segment], new: Value) -> Option<Option<Value>> {
    match path.split_last() {
        Some((Segment::Field(name), above)) => {
            Some(find(value, above)?.as_object_mut()?.insert(name.clone(), new))
        }
        _ => Some(Some(std::mem::replace(find(value, path)?, new))),
    }
}

/// Gives what was there, or `None` if the path does not fit.
pub(crate) fn remove(value: &mut Value, path: &[Segment]) -> Option<Value> {
    let (last, above) = path.split_last()?;
    match (find(value, above)?, last) {
        (Value::Object(fields), Segment::Field(name)) => fields.remove(name),
        (Value::Array(items), &Segment::Index(index)) if index < items.len() => {
            Some(items.remove(index))
        }
        _ => None,
    }
}
