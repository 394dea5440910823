//! Vectors and maps as stores: their members are tracked, and stored, one by one.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use anyhow::Context;
use serde_json::Value;
use smithers_db::json;

use super::lens::{Change, Data, Encode, Lens, Segment};
use super::{Signal, SignalValue, atomically, untrack};
use crate::key::Key;

/// Encodes a collection of one member and takes the member out. Only the collection's type is
/// known to be serialisable, so this is the way to a member's JSON.
fn encode_only_member(encode: &Encode, one: &dyn Data) -> anyhow::Result<(String, Value)> {
    let member = match encode(one)? {
        Value::Array(items) => items.into_iter().next().map(|item| (String::new(), item)),
        Value::Object(entries) => entries.into_iter().next(),
        _ => None,
    };
    member.context("a collection did not encode as one")
}

impl<T: SignalValue> Signal<T> {
    /// This collection, for a reader who only cares about what `same` compares.
    fn shape(self, same: fn(&dyn Data, &dyn Data) -> bool) -> Self {
        Self::typed(self.handle.part(Segment::Shape, |_| {
            (Lens { get: Box::new(|all| Some(all)), get_mut: Box::new(|_| None), same }, None)
        }))
    }
}

impl<T: SignalValue> Signal<Vec<T>> {
    /// The item at `index`, as a signal of its own.
    pub fn at(self, index: usize) -> Signal<T> {
        self.part(
            Segment::Index(index),
            move |items| items.get(index),
            move |items| items.get_mut(index),
            |encode| {
                let encode = Arc::clone(encode);
                let item = move |item: &dyn Data| {
                    Ok(encode_only_member(&encode, &vec![item.get::<T>().clone()])?.1)
                };
                Some((json::Segment::Index(index), Arc::new(item)))
            },
        )
    }

    /// Appends an item, at a cost that does not depend on the length.
    #[track_caller]
    pub fn push(&self, item: T) {
        let one = vec![item.clone()];
        self.handle.write(push_or_pop(Some(item)), |json_place| {
            let op = json::Op::Push(encode_only_member(&json_place.encode, &one)?.1);
            Ok(Some(json::Edit { path: json_place.path.clone(), op }))
        });
    }

    /// The number of items. Changes inside the items do not wake its readers.
    #[track_caller]
    pub fn len(&self) -> usize {
        self.shape(|a, b| a.get::<Vec<T>>().len() == b.get::<Vec<T>>().len()).with(Vec::len)
    }

    /// Whether there are no items.
    #[track_caller]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

fn push_or_pop<T: SignalValue>(item: Option<T>) -> Change {
    Change::Resize(Arc::new(move |items| {
        let items = items.get_mut::<Vec<T>>();
        let popped = if item.is_none() { items.pop() } else { None };
        let index = items.len();
        items.extend(item.clone());
        (Segment::Index(index), push_or_pop(popped))
    }))
}

/// A map whose entries a store tracks separately: `BTreeMap` or `HashMap`.
pub trait StoreMap: SignalValue + Default {
    /// The type of its keys.
    type Key: Key + SignalValue;
    /// The type of its values.
    type Value: SignalValue;

    #[doc(hidden)]
    fn entry(&self, key: &Self::Key) -> Option<&Self::Value>;
    #[doc(hidden)]
    fn entry_mut(&mut self, key: &Self::Key) -> Option<&mut Self::Value>;
    #[doc(hidden)]
    fn put(&mut self, key: &Self::Key, value: Option<Self::Value>) -> Option<Self::Value>;
    #[doc(hidden)]
    fn all_keys(&self) -> impl ExactSizeIterator<Item = &Self::Key>;
}

macro_rules! store_map {
    ($map:ident where K: $($bound:ident),*) => {
        impl<K: Key + SignalValue $(+ $bound)*, V: SignalValue> StoreMap for $map<K, V> {
            type Key = K;
            type Value = V;

            fn entry(&self, key: &K) -> Option<&V> {
                self.get(key)
            }

            fn entry_mut(&mut self, key: &K) -> Option<&mut V> {
                self.get_mut(key)
            }

            fn put(&mut self, key: &K, value: Option<V>) -> Option<V> {
                match value {
                    Some(value) => self.insert(key.clone(), value),
                    None => self.remove(key),
                }
            }

            fn all_keys(&self) -> impl ExactSizeIterator<Item = &K> {
                self.keys()
            }
        }
    };
}

store_map!(BTreeMap where K: Ord);
store_map!(HashMap where K: Eq, Hash);

fn only<M: StoreMap>(key: &M::Key, value: M::Value) -> M {
    let mut map = M::default();
    map.put(key, Some(value));
    map
}

fn put<M: StoreMap>(key: M::Key, value: Option<M::Value>) -> Change {
    Change::Resize(Arc::new(move |map| {
        let old = map.get_mut::<M>().put(&key, value.clone());
        (Segment::Key(key.key()), put::<M>(key.clone(), old))
    }))
}

impl<M: StoreMap> Signal<M> {
    /// The entry for `key`, as a signal of its own. [`try_get`](Self::try_get) tells if it exists.
    pub fn key(self, key: impl Into<M::Key>) -> Signal<M::Value> {
        let key = key.into();
        let for_get = key.clone();
        let for_get_mut = key.clone();
        self.part(
            Segment::Key(key.key()),
            move |map| map.entry(&for_get),
            move |map| map.entry_mut(&for_get_mut),
            |encode| {
                let encode = Arc::clone(encode);
                let step = json::Segment::Field(key.key());
                let entry = move |value: &dyn Data| {
                    let one = only::<M>(&key, value.get::<M::Value>().clone());
                    Ok(encode_only_member(&encode, &one)?.1)
                };
                Some((step, Arc::new(entry)))
            },
        )
    }

    /// Adds or replaces an entry, at a cost that does not depend on the size of the map.
    #[track_caller]
    pub fn insert(&self, key: impl Into<M::Key>, value: M::Value) {
        self.put(key.into(), Some(value));
    }

    /// Removes an entry, if it is there.
    #[track_caller]
    pub fn remove(&self, key: impl Into<M::Key>) {
        self.put(key.into(), None);
    }

    /// The keys. Changes to the values do not wake its readers.
    #[track_caller]
    pub fn keys(&self) -> Vec<M::Key> {
        let same = |a: &dyn Data, b: &dyn Data| {
            let a = a.get::<M>();
            let b = b.get::<M>();
            a.all_keys().len() == b.all_keys().len()
                && a.all_keys().all(|key| b.entry(key).is_some())
        };
        self.shape(same).with(|map| map.all_keys().cloned().collect())
    }

    #[track_caller]
    fn put(&self, key: M::Key, value: Option<M::Value>) {
        atomically(|_| {
            let entry = self.key(key.clone());
            let (member, removing) = match (untrack(|| entry.try_get()), value.clone()) {
                (None, None) => return,
                (Some(_), Some(new)) => return entry.set(new),
                (Some(old), None) => (old, true),
                (None, Some(new)) => (new, false),
            };
            self.handle.write(put::<M>(key.clone(), value), |json_place| {
                let (name, json) =
                    encode_only_member(&json_place.encode, &only::<M>(&key, member))?;
                let path = [json_place.path.as_slice(), &[json::Segment::Field(name)]].concat();
                let op = if removing { json::Op::Remove } else { json::Op::Insert(json) };
                Ok(Some(json::Edit { path, op }))
            });
        });
    }
}
