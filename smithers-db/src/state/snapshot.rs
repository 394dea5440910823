//! The whole state as a value.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;

/// Every key at one moment. It serialises as a plain JSON object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Snapshot {
    /// The keys and their values.
    pub values: BTreeMap<String, Value>,
}

impl Snapshot {
    /// A key's value, or `None` if it was missing.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.values.get(key).map(|value| super::decode(key, value)).transpose()
    }
}

impl From<BTreeMap<String, Value>> for Snapshot {
    fn from(values: BTreeMap<String, Value>) -> Self {
        Self { values }
    }
}
