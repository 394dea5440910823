//! Reading and writing the keys of an execution that no engine in this process is running.

use std::collections::BTreeMap;

use serde_json::Value;

use super::StateWrite;
use super::table::{self, Table, Versions};
use crate::engine::Ledger;
use crate::sqlite::{Connection, ExecutionNo};
use crate::{Db, Result, Seq};

/// A key as it is stored.
pub(crate) struct StoredKey {
    /// The id of its newest transition, or 0 if it has none.
    transition: Seq,
    pub value: Option<Value>,
}

pub(crate) async fn read(db: &Db, key: &str) -> Result<StoredKey> {
    let key = key.to_owned();
    let stored = db.read(move |connection, number| {
        let mut versions = newest(connection, number, [key.as_str()])?;
        let (transition, version) = versions.remove(&key).unwrap_or_default();
        Ok(StoredKey { transition, value: version.map(|version| version.value) })
    });
    stored.await
}

pub(crate) async fn read_all(db: &Db) -> Result<BTreeMap<String, Value>> {
    Ok(db.read(Ledger::load).await?.into_values())
}

pub(crate) async fn write(db: &Db, mut write: StateWrite) -> Result<()> {
    let written = db.write(move |connection, number, first_id| {
        let ledger = if write.is_restore {
            let ledger = Ledger::load(connection, number)?;
            write.delete_others(ledger.iter().map(|(key, _)| key));
            ledger
        } else {
            let keys = write.changes.iter().map(|(key, _)| key.as_str());
            Ledger::of(newest(connection, number, keys)?)
        };
        write.into_batch(ledger, first_id).write(connection, number, None)
    });
    written.await
}

/// Runs `change` outside any transaction, and again if the key was written meanwhile.
pub(crate) async fn update(
    db: &Db,
    key: &str,
    mut change: impl FnMut(Option<Value>) -> Result<Value>,
) -> Result<()> {
    let _guard = db.shared.update_lock.lock().await;
    loop {
        let stored = read(db, key).await?;
        let value = change(stored.value)?;
        if compare_and_set(db, key, stored.transition, value).await? {
            return Ok(());
        }
    }
}

/// Sets `key` if `expected` is still its newest transition, and says whether it was.
async fn compare_and_set(db: &Db, key: &str, expected: Seq, value: Value) -> Result<bool> {
    let key = key.to_owned();
    let was_set = db.write(move |connection, number, id| {
        let versions = newest(connection, number, [key.as_str()])?;
        let found = versions.get(&key).map_or(0, |(transition, _)| *transition);
        if found != expected {
            return Ok(false);
        }
        let write = StateWrite::new(vec![(key, Some(value))], None);
        write.into_batch(Ledger::of(versions), id).write(connection, number, None)?;
        Ok(true)
    });
    was_set.await
}

fn newest<'k>(
    connection: &mut Connection,
    number: ExecutionNo,
    keys: impl IntoIterator<Item = &'k str>,
) -> Result<Versions> {
    let wanted = keys.into_iter().map(|key| (key, Seq::MAX));
    table::versions(connection, number, Table::State, wanted)
}
