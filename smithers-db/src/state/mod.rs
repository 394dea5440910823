//! An execution's keys, with their history.

mod diff;
pub(crate) mod direct;
mod history;
mod ledger;
mod merge;
mod past;
mod patch;
pub(crate) mod remembered;
mod snapshot;
pub(crate) mod table;
mod write;

use std::any::type_name;
use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use history::Transition;
pub use ledger::{Change, Ledger, Stamp, TransitionRow};
pub use past::Past;
pub use snapshot::Snapshot;
pub(crate) use write::StateWrite;

use crate::{Db, Error, Page, Result, Seq, json};
use write::Changes;

/// An execution's keys. See [`Db::state`].
///
/// A write is on disk when it returns, and whole or absent if its future is dropped. In a
/// workflow's callback, it commits with the callback. Writing the value that a key already has
/// adds nothing to its history.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> smithers_db::Result<()> {
/// let state = smithers_db::Db::in_memory().await?.state();
/// state.set("files", ["a.rs", "b.rs"]).await?;
/// let attempts = state.update("attempts", |n: Option<u32>| n.unwrap_or(0) + 1).await?;
/// assert_eq!(attempts, 1);
/// assert_eq!(state.get::<Vec<String>>("files").await?.unwrap().len(), 2);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct State {
    pub(crate) db: Db,
}

impl State {
    /// A key's value, or `None` if it is missing. Another type gives [`Error::WrongType`].
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.db.backend().get(key).await?;
        value.map(|value| decode(key, &value)).transpose()
    }

    /// Every key and its value.
    pub async fn get_all(&self) -> Result<BTreeMap<String, Value>> {
        self.db.backend().get_all().await
    }

    /// Sets a key. A value that would not come back exactly gives [`Error::Unstorable`].
    pub async fn set(&self, key: &str, value: impl Serialize) -> Result<()> {
        self.write(encode_all([(key, value)])?, None).await
    }

    /// Sets a key, and notes in its history what caused that.
    pub async fn set_with_trigger(
        &self,
        key: &str,
        value: impl Serialize,
        trigger: &str,
    ) -> Result<()> {
        self.write(encode_all([(key, value)])?, Some(trigger)).await
    }

    /// Sets all of these keys, or none. For values of mixed types, use `serde_json::json!`.
    pub async fn set_many(
        &self,
        values: impl IntoIterator<Item = (impl Into<String>, impl Serialize)>,
    ) -> Result<()> {
        let changes = encode_all(values)?;
        self.write(changes, None).await
    }

    /// Sets all of these keys or none, and notes in their history what caused that.
    pub async fn set_many_with_trigger(
        &self,
        values: impl IntoIterator<Item = (impl Into<String>, impl Serialize)>,
        trigger: &str,
    ) -> Result<()> {
        let changes = encode_all(values)?;
        self.write(changes, Some(trigger)).await
    }

    /// Replaces a key's value with what `change` makes of it, atomically, and gives the new value.
    ///
    /// No database lock is held while `change` runs. If someone else writes the key meanwhile,
    /// `change` is called again with their value.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        mut change: impl FnMut(Option<T>) -> T,
    ) -> Result<T> {
        let mut result = None;
        let change_json = |old: Option<Value>| {
            let old = old.map(|old| decode(key, &old)).transpose()?;
            let new = result.insert(change(old));
            encode(key, new)
        };
        self.db.backend().update(key, change_json).await?;
        result.ok_or_else(|| Error::Refused(format!("the workflow did not update {key:?}")))
    }

    /// Removes a key, if it is there.
    pub async fn delete(&self, key: &str) -> Result<()> {
        self.write(vec![(key.into(), None)], None).await
    }

    /// Every change of a key, newest first.
    pub async fn history(&self, key: &str) -> Result<Vec<Transition>> {
        self.history_page(key, Page::ALL).await
    }

    /// Some changes, newest first: those of one key, or with `None` those of all keys.
    pub async fn history_page<'a>(
        &self,
        key: impl Into<Option<&'a str>>,
        page: Page,
    ) -> Result<Vec<Transition>> {
        let key = key.into().map(str::to_owned);
        let history = self.db.read(move |connection, number| {
            history::read(connection, number, key.as_deref(), page)
        });
        history.await
    }

    /// The whole state, for [`restore`](Self::restore).
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.get_all().await.map(Snapshot::from)
    }

    /// Replaces the whole state: keys that `snapshot` lacks are deleted. `trigger` is a `&str` or
    /// `None`. The changes are added to the history, so they can be undone.
    pub async fn restore<'a>(
        &self,
        snapshot: &Snapshot,
        trigger: impl Into<Option<&'a str>>,
    ) -> Result<()> {
        let trigger = trigger.into().unwrap_or("restore");
        self.db.backend().write(StateWrite::restore(snapshot.values.clone(), trigger)).await
    }

    /// Sets every key to what it was once the transaction of transition `id` had committed.
    /// The changes are added to the history, so they can be undone.
    pub async fn replay_to(&self, id: Seq) -> Result<()> {
        let snapshot = self.snapshot_at(id).await?;
        let write = StateWrite::restore(snapshot.values, &format!("replay_to({id})"));
        self.db.backend().write(write).await
    }

    /// The whole state as it was once the transaction of transition `id` had committed.
    pub async fn snapshot_at(&self, id: Seq) -> Result<Snapshot> {
        let execution = self.db.execution_id().to_owned();
        let ledger = self.db.read(move |connection, number| {
            let end = table::end_of_transaction(connection, number, id)?;
            let end = end.ok_or(Error::UnknownTransition { execution, id })?;
            Ledger::load_at(connection, number, end)
        });
        Ok(ledger.await?.into_values().into())
    }

    /// How many transitions there are, of all keys.
    pub async fn history_length(&self) -> Result<u64> {
        self.db.read(history::length).await
    }

    /// The id of the transition that has `index` others before it.
    pub async fn nth_transition(&self, index: u64) -> Result<Option<Seq>> {
        self.db.read(move |connection, number| history::nth(connection, number, index)).await
    }

    async fn write(&self, changes: Changes, trigger: Option<&str>) -> Result<()> {
        self.db.backend().write(StateWrite::new(changes, trigger)).await
    }
}

fn encode(key: &str, value: &impl Serialize) -> Result<Value> {
    json::encode(value).map_err(|cause| Error::Unstorable { key: key.into(), cause })
}

fn encode_all(
    values: impl IntoIterator<Item = (impl Into<String>, impl Serialize)>,
) -> Result<Changes> {
    let mut changes = Changes::new();
    for (key, value) in values {
        let key = key.into();
        let value = encode(&key, &value)?;
        changes.push((key, Some(value)));
    }
    Ok(changes)
}

fn decode<T: DeserializeOwned>(key: &str, value: &Value) -> Result<T> {
    json::decode(value).map_err(|cause| Error::WrongType {
        key: key.into(),
        expected: type_name::<T>(),
        cause: cause.to_string(),
    })
}
