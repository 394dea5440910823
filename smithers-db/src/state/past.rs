//! The state at chosen earlier moments, for a resume.

use std::collections::BTreeMap;

use serde_json::Value;

use super::table;
use crate::sqlite::{Connection, Scope};
use crate::{Result, Seq};

/// The state at the cursors that were given to [`Journal::past`](crate::Journal::past).
///
/// It holds only the versions that those cursors see, so other cursors give no reliable answer.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// Each key's versions, newest first.
    keys: BTreeMap<String, Vec<(Seq, Option<Value>)>>,
}

impl Past {
    /// A key's value, once every transition up to and including `cursor` had applied.
    pub fn get(&self, key: &str, cursor: Seq) -> Option<&Value> {
        seen_from(self.keys.get(key)?, cursor)
    }

    /// Every key and its value at that moment, in key order.
    pub fn at(&self, cursor: Seq) -> impl Iterator<Item = (&str, &Value)> {
        let keys = self.keys.iter();
        keys.filter_map(move |(key, versions)| Some((key.as_str(), seen_from(versions, cursor)?)))
    }

    pub(crate) fn load(
        connection: &mut Connection,
        scope: Scope,
        mut cursors: Vec<Seq>,
    ) -> Result<Self> {
        cursors.sort_unstable();
        let mut past = Self::default();
        let Some(&newest) = cursors.last() else { return Ok(past) };
        let mut found = table::all_versions(connection, scope, newest)?;
        loop {
            // A version serves every cursor from its id on. Ask next for the cursor before those.
            let mut wanted = Vec::new();
            for (key, (id, version)) in found {
                if let Some(&cursor) = cursors[..cursors.partition_point(|&at| at < id)].last() {
                    wanted.push((key.clone(), cursor));
                }
                past.keys.entry(key).or_default().push((id, version.map(|version| version.value)));
            }
            if wanted.is_empty() {
                return Ok(past);
            }
            found = table::versions(connection, scope, wanted.iter().map(|(k, at)| (&**k, *at)))?;
        }
    }
}

fn seen_from(versions: &[(Seq, Option<Value>)], cursor: Seq) -> Option<&Value> {
    versions.get(versions.partition_point(|&(id, _)| id > cursor))?.1.as_ref()
}
