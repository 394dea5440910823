//! The execution's keys, as a callback sees them and as they are committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::bail;
use serde_json::Value;
use smithers_db::{Change, Error, Stamp};

use super::Session;
use super::persisted::Binding;
use crate::reactive::{self, Deferred, Owner, Transaction};

/// A change of one key that waits for its transaction.
pub(super) struct KeyWrite {
    pub session: Arc<Session>,
    pub key: Arc<str>,
    pub change: Change,
    pub origin: Origin,
}

pub(super) enum Origin {
    /// A fresh mount starting from its value, which is not a change of state.
    Reset,
    Signal(Arc<Binding>),
    /// `db.state()`, or an operator.
    Handle {
        trigger: Option<Arc<str>>,
        moved: bool,
    },
}

impl Deferred for KeyWrite {
    fn reserve(&self) -> anyhow::Result<()> {
        match self.origin {
            Origin::Handle { .. } => self.session.reserve_key(&self.key),
            Origin::Reset | Origin::Signal(_) => Ok(()),
        }
    }

    fn publish(self: Box<Self>, group: &mut Option<i64>) {
        let Self { session, key, change, origin } = *self;
        let author = session.author();
        let (trigger, moved) = match &origin {
            Origin::Handle { trigger, moved } => (trigger.clone(), *moved),
            Origin::Reset | Origin::Signal(_) => (None, false),
        };
        if let (Origin::Signal(binding), Change::Set(_)) = (&origin, &change) {
            binding.wrote_whole();
        }
        let changed = session.apply(&key, change, group, trigger, moved);
        if let (true, Some(author)) = (changed && !matches!(origin, Origin::Reset), author) {
            author.changed_state();
        }
    }
}

/// What an `update` of a key started from.
struct KeyRead {
    session: Arc<Session>,
    key: String,
    value: Option<Value>,
}

impl Deferred for KeyRead {
    fn verify(&self) -> anyhow::Result<()> {
        if self.session.books().ledger.get(&self.key) != self.value.as_ref() {
            bail!(
                "state key {:?} was written elsewhere between this callback's `update` and its \
                 end, so one of the writes would be lost; update it after the callback's last \
                 `.await`, or write it only in callbacks",
                self.key
            );
        }
        Ok(())
    }

    fn publish(self: Box<Self>, _: &mut Option<i64>) {}
}

fn replay(value: &mut Option<Value>, change: &Change) {
    match (change, value) {
        (Change::Set(new), value) => *value = Some(new.clone()),
        (Change::Delete, value) => *value = None,
        (Change::Edit(edits), Some(value)) => edits.iter().for_each(|edit| _ = edit.apply(value)),
        (Change::Edit(_), None) => {}
    }
}

impl Session {
    /// Writes to the ledger now, and says whether that changed anything.
    pub(super) fn apply(
        &self,
        key: &str,
        change: Change,
        group: &mut Option<i64>,
        trigger: Option<Arc<str>>,
        moved: bool,
    ) -> bool {
        self.write(|books| {
            let id = books.tick();
            let stamp = Stamp { id, transaction: *group.get_or_insert(id), trigger, moved };
            let row = books.ledger.apply(key, change, stamp);
            let changed = row.is_some();
            books.in_use = true;
            books.next.batch.transitions.extend(row);
            changed
        })
    }

    /// Keeps other threads from writing `key` until this thread's commit has ended.
    fn reserve_key(&self, key: &str) -> anyhow::Result<()> {
        match self.binding(key) {
            Some(binding) => binding.reserve(),
            None => reactive::reserve_key(self.root().map(|root| root as _), key),
        }
    }

    fn each_own_write(&self, transaction: &Transaction, mut visit: impl FnMut(&KeyWrite)) {
        transaction.each_deferred(|write: &KeyWrite| {
            if std::ptr::eq(&*write.session, self) {
                visit(write);
            }
        });
    }

    /// A key as the running code sees it: in the past on a remount, and with its own writes.
    pub(super) fn read_key(&self, key: &str) -> Option<Value> {
        let transaction = reactive::transaction();
        let mut value = match transaction.as_ref().and_then(|transaction| transaction.past()) {
            Some(cursor) => self.past.get(key, cursor).cloned(),
            None => self.books().ledger.get(key).cloned(),
        };
        if let Some(transaction) = transaction {
            self.each_own_write(&transaction, |write| {
                if &*write.key == key {
                    replay(&mut value, &write.change);
                }
            });
        }
        value
    }

    pub(super) fn read_keys(&self) -> BTreeMap<String, Value> {
        let transaction = reactive::transaction();
        let owned = |(key, value): (&str, &Value)| (key.to_owned(), value.clone());
        let mut all: BTreeMap<_, _> = match transaction.as_ref().and_then(|t| t.past()) {
            Some(cursor) => self.past.at(cursor).map(owned).collect(),
            None => self.books().ledger.iter().map(owned).collect(),
        };
        if let Some(transaction) = transaction {
            self.each_own_write(&transaction, |write| {
                let mut value = all.remove(&*write.key);
                replay(&mut value, &write.change);
                all.extend(value.map(|value| (write.key.to_string(), value)));
            });
        }
        all
    }

    /// Writes keys and the signals that are bound to them, all or none.
    pub(super) fn write_keys(
        self: &Arc<Self>,
        changes: Vec<(String, Option<Value>)>,
        trigger: Option<&str>,
        moved: bool,
    ) -> smithers_db::Result<()> {
        let trigger: Option<Arc<str>> = trigger.map(Into::into);
        in_transaction(|transaction| {
            let mut bound = Vec::new();
            for (key, value) in &changes {
                if let Some(binding) = self.binding(key) {
                    bound.push((binding.decode(key, value.as_ref())?, binding));
                }
            }
            for (value, binding) in bound {
                binding.follow(transaction, value);
            }
            for (key, value) in changes {
                transaction.defer(KeyWrite {
                    session: Arc::clone(self),
                    key: key.into(),
                    change: value.map_or(Change::Delete, Change::Set),
                    origin: Origin::Handle { trigger: trigger.clone(), moved },
                });
            }
            Ok(())
        })
    }

    pub(super) fn update_key(
        self: &Arc<Self>,
        key: &str,
        change: &mut dyn FnMut(Option<Value>) -> smithers_db::Result<Value>,
    ) -> smithers_db::Result<()> {
        in_transaction(|transaction| {
            self.reserve_key(key).map_err(|error| Error::Refused(format!("{error:#}")))?;
            let value = self.books().ledger.get(key).cloned();
            let new = change(self.read_key(key))?;
            self.write_keys(vec![(key.to_owned(), Some(new))], None, false)?;
            transaction.defer(KeyRead { session: Arc::clone(self), key: key.to_owned(), value });
            Ok(())
        })
    }
}

pub(super) fn in_transaction<T>(
    write: impl FnOnce(&Transaction) -> smithers_db::Result<T>,
) -> smithers_db::Result<T> {
    reactive::try_atomically(write).map_err(|error| Error::Refused(format!("{error:#}")))?
}
