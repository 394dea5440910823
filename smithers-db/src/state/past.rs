//! The state at chosen earlier moments, for a resume.

use std::collections::BTreeMap;

use serde_json::Value;

use super::table::{self, Table, Versions};
use crate::engine::Ledger;
use crate::sqlite::{Connection, ExecutionNo};
use crate::{Result, Seq};

/// The state at the cursors that were given to [`Journal::past`](crate::engine::Journal::past).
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
        Some(self.version(key, cursor)?.1)
    }

    /// [`get`](Self::get), with the id of the transition that left that value.
    pub fn version(&self, key: &str, cursor: Seq) -> Option<(Seq, &Value)> {
        seen_from(self.keys.get(key)?, cursor)
    }

    /// Every key and its value at that moment, in key order.
    pub fn at(&self, cursor: Seq) -> impl Iterator<Item = (&str, &Value)> {
        let keys = self.keys.iter();
        keys.filter_map(move |(key, versions)| Some((key.as_str(), seen_from(versions, cursor)?.1)))
    }

    pub(crate) fn load(
        connection: &mut Connection,
        number: ExecutionNo,
        mut cursors: Vec<Seq>,
    ) -> Result<Self> {
        cursors.sort_unstable();
        let Some(&newest) = cursors.last() else { return Ok(Self::default()) };
        let found = table::all_versions(connection, number, newest)?;
        Self::from_newest(connection, number, Table::State, found, &cursors)
    }

    /// The signals with these keys, as they are now and as they were at `cursors`.
    pub(crate) fn load_signals(
        connection: &mut Connection,
        number: ExecutionNo,
        keys: &[String],
        mut cursors: Vec<Seq>,
    ) -> Result<(Ledger, Self)> {
        cursors.sort_unstable();
        let newest = keys.iter().map(|key| (key.as_str(), Seq::MAX));
        let found = table::versions(connection, number, Table::Signals, newest)?;
        let ledger = Ledger::of(found.clone());
        Ok((ledger, Self::from_newest(connection, number, Table::Signals, found, &cursors)?))
    }

    /// Goes back from the versions in `found` until each of the sorted `cursors` has its own.
    fn from_newest(
        connection: &mut Connection,
        number: ExecutionNo,
        table: Table,
        mut found: Versions,
        cursors: &[Seq],
    ) -> Result<Self> {
        let mut past = Self::default();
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
            let wanted = wanted.iter().map(|(key, cursor)| (key.as_str(), *cursor));
            found = table::versions(connection, number, table, wanted)?;
        }
    }
}

fn seen_from(versions: &[(Seq, Option<Value>)], cursor: Seq) -> Option<(Seq, &Value)> {
    let (id, value) = versions.get(versions.partition_point(|&(id, _)| id > cursor))?;
    Some((*id, value.as_ref()?))
}
