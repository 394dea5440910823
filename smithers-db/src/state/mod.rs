//! An execution's keys, with their history.

mod diff;
mod edit;
mod history;
mod ledger;
mod past;
mod patch;
mod snapshot;
pub(crate) mod table;

use std::any::type_name;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use edit::{Change, Edit, Op, Segment};
pub use history::Transition;
pub use ledger::{Ledger, Stamp, TransitionRow};
pub use past::Past;
pub use snapshot::Snapshot;

use crate::sqlite::{Connection, Scope};
use crate::{Batch, Db, Error, Page, Result, Seq, json};

/// New values for keys. `None` deletes.
type Changes = Vec<(String, Option<Value>)>;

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
        let value = match self.db.live() {
            Some(live) => live.get(key),
            None => self.stored(key).await?.1,
        };
        value.map(|value| decode(key, &value)).transpose()
    }

    /// Every key and its value.
    pub async fn get_all(&self) -> Result<BTreeMap<String, Value>> {
        match self.db.live() {
            Some(live) => Ok(live.get_all()),
            None => Ok(self.db.read(Ledger::load).await?.into_values()),
        }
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
        let mut change = |old: Option<Value>| {
            let old = old.map(|old| decode(key, &old)).transpose()?;
            encode(key, result.insert(change(old)))
        };
        if let Some(live) = self.db.live() {
            live.update(key, &mut change)?;
            live.written().await?;
        } else {
            let _turn = self.db.store.updating.lock().await;
            loop {
                let (seen, old) = self.stored(key).await?;
                if self.set_if_unchanged(key, seen, change(old)?).await? {
                    break;
                }
            }
        }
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
        self.db.read(move |c, scope| history::read(c, scope, key.as_deref(), page)).await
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
        self.replace(snapshot.values.clone(), trigger.into().unwrap_or("restore")).await
    }

    /// Sets every key to what it was once the transaction of transition `id` had committed.
    /// The changes are added to the history, so they can be undone.
    pub async fn replay_to(&self, id: Seq) -> Result<()> {
        self.replace(self.snapshot_at(id).await?.values, &format!("replay_to({id})")).await
    }

    /// The whole state as it was once the transaction of transition `id` had committed.
    pub async fn snapshot_at(&self, id: Seq) -> Result<Snapshot> {
        let execution = self.db.execution_id().to_owned();
        let then = self.db.read(move |connection, scope| {
            let end = table::end_of_transaction(connection, scope, id)?;
            Ledger::load_at(
                connection,
                scope,
                end.ok_or(Error::UnknownTransition { execution, id })?,
            )
        });
        Ok(then.await?.into_values().into())
    }

    /// How many transitions there are, of all keys.
    pub async fn history_length(&self) -> Result<u64> {
        self.db.read(history::length).await
    }

    /// The id of the transition that has `index` others before it.
    pub async fn nth_transition(&self, index: u64) -> Result<Option<Seq>> {
        self.db.read(move |connection, scope| history::nth(connection, scope, index)).await
    }

    /// The id of a key's newest transition, or 0, and its value.
    async fn stored(&self, key: &str) -> Result<(Seq, Option<Value>)> {
        let key = key.to_owned();
        let mut versions = self.db.read(move |c, scope| newest(c, scope, [&*key])).await?;
        let (id, version) = versions.pop_first().unwrap_or_default().1;
        Ok((id, version.map(|version| version.value)))
    }

    async fn set_if_unchanged(&self, key: &str, seen: Seq, value: Value) -> Result<bool> {
        let key = key.to_owned();
        let set = move |connection: &mut Connection, scope, id| {
            let versions = newest(connection, scope, [&*key])?;
            if versions.get(&key).map_or(0, |(id, _)| *id) != seen {
                return Ok(false);
            }
            let stamp = Stamp { id, transaction: id, trigger: None, moved: false };
            let batch = transitions(Ledger::of(versions), vec![(key, Some(value))], &stamp);
            batch.write(connection, scope, None).map(|()| true)
        };
        self.db.write(set).await
    }

    async fn write(&self, changes: Changes, trigger: Option<&str>) -> Result<()> {
        if let Some(live) = self.db.live() {
            live.write(changes, trigger, false)?;
            return live.written().await;
        }
        let trigger = trigger.map(Arc::from);
        let write = move |connection: &mut Connection, scope, id| {
            let versions = newest(connection, scope, changes.iter().map(|(key, _)| &**key))?;
            let stamp = Stamp { id, transaction: id, trigger, moved: false };
            transitions(Ledger::of(versions), changes, &stamp).write(connection, scope, None)
        };
        self.db.write(write).await
    }

    async fn replace(&self, values: BTreeMap<String, Value>, trigger: &str) -> Result<()> {
        if let Some(live) = self.db.live() {
            let changes = replacing(live.get_all().keys().map(String::as_str), values);
            live.write(changes, Some(trigger), true)?;
            return live.written().await;
        }
        let trigger = Some(trigger.into());
        let replace = move |connection: &mut Connection, scope, id| {
            let ledger = Ledger::load(connection, scope)?;
            let changes = replacing(ledger.iter().map(|(key, _)| key), values);
            let stamp = Stamp { id, transaction: id, trigger, moved: true };
            transitions(ledger, changes, &stamp).write(connection, scope, None)
        };
        self.db.write(replace).await
    }
}

fn newest<'k>(
    connection: &mut Connection,
    scope: Scope,
    keys: impl IntoIterator<Item = &'k str>,
) -> Result<table::Versions> {
    table::versions(
        connection,
        scope,
        table::Table::State,
        keys.into_iter().map(|key| (key, Seq::MAX)),
    )
}

/// The changes that leave exactly `values` where `keys` are now.
fn replacing<'k>(keys: impl Iterator<Item = &'k str>, values: BTreeMap<String, Value>) -> Changes {
    let gone = keys.filter(|key| !values.contains_key(*key));
    let mut changes: Changes = gone.map(|key| (key.into(), None)).collect();
    changes.extend(values.into_iter().map(|(key, value)| (key, Some(value))));
    changes
}

/// One transaction's rows, numbered from `first`.
fn transitions(mut ledger: Ledger, changes: Changes, first: &Stamp) -> Batch {
    let mut transitions = Vec::new();
    for (key, value) in changes {
        let stamp = Stamp { id: first.id + transitions.len() as Seq, ..first.clone() };
        transitions.extend(ledger.apply(&key, value.map_or(Change::Delete, Change::Set), stamp));
    }
    Batch { transitions, ..Batch::default() }
}

fn encode(key: &str, value: &impl Serialize) -> Result<Value> {
    json::encode(value).map_err(|cause| Error::Unstorable { key: key.into(), cause })
}

fn encode_all(
    values: impl IntoIterator<Item = (impl Into<String>, impl Serialize)>,
) -> Result<Changes> {
    let values = values.into_iter().map(|(key, value)| (key.into(), value));
    values.map(|(key, value)| encode(&key, &value).map(|value| (key, Some(value)))).collect()
}

fn decode<T: DeserializeOwned>(key: &str, value: &Value) -> Result<T> {
    json::decode(value).map_err(|cause| Error::WrongType {
        key: key.into(),
        expected: type_name::<T>(),
        cause: cause.to_string(),
    })
}
