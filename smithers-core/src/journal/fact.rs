//! Typed facts: what a node or an execution must remember across a resume.

use std::borrow::Cow;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use smithers_db::engine::NodeRow;
use smithers_db::{Seq, json};

/// The name and the type of something that a step [remembers](crate::engine::Step::remember).
///
/// The name and the JSON of `T` are both stored, so a released workflow must keep both readable.
///
/// ```
/// use smithers_core::engine::Fact;
///
/// const UPLOAD_ID: Fact<String> = Fact::new("upload id");
///
/// fn bytes_sent(part: u32) -> Fact<u64> {
///     Fact::named(format!("bytes sent of part {part}")).in_place()
/// }
/// ```
pub struct Fact<T> {
    name: Cow<'static, str>,
    in_place: bool,
    value: PhantomData<fn() -> T>,
}

impl<T> Fact<T> {
    /// A fact with a fixed name.
    pub const fn new(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), in_place: false, value: PhantomData }
    }

    /// A fact whose name is made at run time.
    pub fn named(name: String) -> Self {
        Self { name: Cow::Owned(name), in_place: false, value: PhantomData }
    }

    /// Stores each new value over the last, so that a fact which changes often takes one row.
    ///
    /// A fork then finds the newest value, not the one from the moment that it goes back to.
    #[must_use]
    pub const fn in_place(mut self) -> Self {
        self.in_place = true;
        self
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn with_prefix(self, prefix: &str) -> Self {
        Self { name: Cow::Owned([prefix, &self.name].concat()), ..self }
    }
}

// `derive` would ask for `T: Clone`.
impl<T> Clone for Fact<T> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), ..*self }
    }
}

/// A stored fact that is not the JSON of its type.
#[derive(Debug, thiserror::Error)]
#[error("the stored fact `{name}` cannot be read: {cause}")]
pub(crate) struct UnreadableFact {
    name: String,
    cause: String,
}

/// The newest value of each fact of one node, or of the execution.
#[derive(Default)]
pub(crate) struct Facts(HashMap<Arc<str>, StoredFact>);

struct StoredFact {
    row: Seq,
    json: String,
}

/// The row that a new value of a fact goes into.
pub(crate) struct FactWrite {
    pub row: Seq,
    pub name: Arc<str>,
    pub json: String,
}

impl Facts {
    /// Takes in a row from the journal. Rows come oldest first.
    pub fn load(&mut self, row: &NodeRow) {
        let json = row.end.as_ref().and_then(|end| end.value.clone()).unwrap_or_default();
        self.0.insert(Arc::clone(&row.label), StoredFact { row: row.id, json });
    }

    pub fn get<T: DeserializeOwned>(&self, fact: &Fact<T>) -> Result<Option<T>, UnreadableFact> {
        let Some(stored) = self.0.get(fact.name()) else { return Ok(None) };
        let unreadable = |cause: String| UnreadableFact { name: fact.name().into(), cause };
        let value = serde_json::from_str(&stored.json).map_err(|e| unreadable(e.to_string()))?;
        json::decode(&value).map(Some).map_err(|cause| unreadable(cause.to_string()))
    }

    pub fn contains<T>(&self, fact: &Fact<T>) -> bool {
        self.0.contains_key(fact.name())
    }

    /// Sets a fact, and gives the row to write unless the fact had this value already.
    pub fn set<T>(&mut self, fact: &Fact<T>, json: String, new_row: Seq) -> Option<FactWrite> {
        let row = match self.0.get(fact.name()) {
            Some(stored) if stored.json == json => return None,
            Some(stored) if fact.in_place => stored.row,
            _ => new_row,
        };
        let name: Arc<str> = fact.name().into();
        self.0.insert(Arc::clone(&name), StoredFact { row, json: json.clone() });
        Some(FactWrite { row, name, json })
    }

    /// Forgets a fact in this process only.
    pub fn remove<T>(&mut self, fact: &Fact<T>) {
        self.0.remove(fact.name());
    }

    /// The facts whose names begin with the name of `family`.
    pub fn family<T>(&self, family: &Fact<T>) -> Vec<Fact<T>> {
        let names = self.0.keys().filter(|name| name.starts_with(family.name()));
        names.map(|name| Fact::named(name.to_string())).collect()
    }
}
