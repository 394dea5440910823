//! Signals that are keys of the execution's state.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context, bail};
use parking_lot::Mutex;
use serde_json::Value;
use smithers_db::{Change, Edit, Error, Op, Segment, Seq, json};

use super::Session;
use super::keys::{KeyWrite, Origin};
use crate::reactive::{
    self, Backing, Encode, Handle, MirrorStep, Mirrored, Shared, Transaction, Write, Written,
    field_encoder, raise,
};
use crate::schedule::Node;
use crate::{Halt, Recordable, Signal, SignalValue, Store};

/// Creates a signal that is stored, with its history, under a key of the execution's state.
///
/// In the outermost component the key is `name`, and `value` applies only while the key is absent.
/// Further down the key also carries component names and `for` keys, and each fresh mount starts
/// from `value`. A resume is not a fresh mount.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// #[component]
/// fn Countdown() -> Workflow {
///     let left = create_persisted("left", 3);
///     workflow! {
///         <Ralph until={|| left.get() == 0}>
///             left.update(|left| *left -= 1);
///         </Ralph>
///     }
/// }
/// # fn main() {}
/// ```
#[track_caller]
pub fn create_persisted<T: SignalValue + Recordable>(name: &str, value: T) -> Signal<T> {
    let codec = Codec {
        encode: field_encoder::<T>(|value| Ok(json::encode(value)?)),
        decode: |value| Ok(Arc::new(json::decode::<T>(value)?)),
        type_name: std::any::type_name::<T>(),
    };
    Signal::typed(Binding::create(name, Arc::new(value), codec))
}

/// [`create_persisted`] for a [store](crate::create_store). A write to a part costs what it
/// changes, in time and on disk, however large the rest is.
#[track_caller]
pub fn create_persisted_store<T: SignalValue + Recordable>(name: &str, value: T) -> Store<T> {
    create_persisted(name, value)
}

struct Codec {
    encode: Encode,
    decode: fn(&Value) -> Result<Shared, json::Error>,
    type_name: &'static str,
}

pub(super) struct Binding {
    key: Arc<str>,
    initial: Shared,
    codec: Codec,
    /// For a key that each mount resets: the moment of this mount.
    mounted_at: Option<Seq>,
    /// Made outside a run, so that it joins whichever run uses it.
    floating: bool,
    session: Mutex<Weak<Session>>,
    handle: OnceLock<Handle>,
    /// Whether JSON that this signal did not write is on its way to the key.
    foreign: AtomicBool,
    last_past: Mutex<Option<(Seq, Shared)>>,
}

impl Session {
    pub(super) fn binding(&self, key: &str) -> Option<Arc<Binding>> {
        self.books().bindings.get(key)?.upgrade()
    }
}

impl Binding {
    #[track_caller]
    fn create(name: &str, initial: Shared, codec: Codec) -> Handle {
        super::signal_set::note_other_kind();
        let node = Node::try_current();
        let prefix = match &node {
            Some(node) => node.key_prefix().unwrap_or_else(|halt| raise(halt.into_error())),
            None => String::new(),
        };
        let binding = Arc::new(Binding {
            key: [&prefix, name].concat().into(),
            initial: Arc::clone(&initial),
            mounted_at: node.as_ref().filter(|_| !prefix.is_empty()).map(|node| node.cursor),
            floating: node.is_none(),
            session: Mutex::default(),
            handle: OnceLock::new(),
            foreign: AtomicBool::new(false),
            last_past: Mutex::default(),
            codec,
        });
        let encode = Arc::clone(&binding.codec.encode);
        let handle = Handle::new(initial, Some((binding.clone(), encode)));
        _ = binding.handle.set(handle);
        if let Some(Err(error)) = node.map(|node| binding.bind(&node)) {
            raise(error);
        }
        handle
    }

    /// Claims the key, and brings the key and the signal into agreement.
    fn bind(self: &Arc<Self>, node: &Arc<Node>) -> anyhow::Result<()> {
        let (session, key) = (&node.session, &self.key);
        session.check_is_the_journal()?;
        if session.binding(key).is_some() {
            bail!(
                "two persisted signals are live under the key {key:?}; give them, or the \
                 components that create them, distinct `name`s"
            );
        }
        let stored = session.books().ledger.get(key).cloned();
        let resets =
            self.mounted_at.is_some() && !node.has_mounted_before().map_err(Halt::into_error)?;
        let initial = || {
            let encoded = (self.codec.encode)(&*self.initial);
            encoded.map(Change::Set).with_context(|| format!("cannot store state key {key:?}"))
        };
        let value = self.decode(key, stored.as_ref().filter(|_| !resets))?;
        let seen = session.read_key(key);
        *self.session.lock() = Arc::downgrade(session);
        reactive::detached(|| reactive::try_atomically(|now| self.follow(now, value)))?;
        self.wrote_whole();

        reactive::try_atomically(|transaction| {
            if stored.is_none() {
                session.apply(key, initial()?, &mut None, None, false);
            } else if resets {
                let (session, key) = (Arc::clone(session), Arc::clone(key));
                transaction.defer(KeyWrite {
                    session,
                    key,
                    change: initial()?,
                    origin: Origin::Reset,
                });
            }
            // The body wrote the key through `db.state()` before it made this signal.
            if !resets && transaction.past().is_none() && seen != stored {
                self.follow(transaction, self.decode(key, seen.as_ref())?);
            }
            anyhow::Ok(())
        })??;

        let mut books = session.books();
        books.bindings.insert(Arc::clone(key), Arc::downgrade(self));
        books.in_use = true;
        drop(books);
        if !self.floating {
            let (session, key) = (Arc::clone(session), Arc::clone(key));
            node.scope.on_dispose(Box::new(move || {
                session.books().bindings.remove(&key);
                Ok(())
            }));
        }
        Ok(())
    }

    fn session(&self) -> Option<Arc<Session>> {
        self.session.lock().upgrade().filter(|session| !session.books().closed)
    }

    /// What the signal holds when its key holds `value`.
    pub fn decode(&self, key: &str, value: Option<&Value>) -> smithers_db::Result<Shared> {
        let Some(value) = value else { return Ok(Arc::clone(&self.initial)) };
        (self.codec.decode)(value).map_err(|cause| Error::WrongType {
            key: key.to_owned(),
            expected: self.codec.type_name,
            cause: cause.to_string(),
        })
    }

    /// Has the signal follow a write that did not come through it.
    pub fn follow(&self, transaction: &Transaction, value: Shared) {
        self.foreign.store(true, Ordering::Relaxed);
        if let Some(handle) = self.handle.get() {
            handle.follow_storage(transaction, value);
        }
    }

    pub fn reserve(&self) -> anyhow::Result<()> {
        self.handle.get().map_or(Ok(()), |handle| handle.reserve())
    }

    pub fn wrote_whole(&self) {
        self.foreign.store(false, Ordering::Relaxed);
    }
}

impl Backing for Binding {
    fn join(self: Arc<Self>) {
        let Some(node) = self.floating.then(Node::try_current).flatten() else { return };
        let joined = match self.session() {
            Some(session) if Arc::ptr_eq(&session, &node.session) => Ok(()),
            Some(_) => Err(anyhow::anyhow!(
                "the persisted signal {:?} is in use by another run; create it in a component",
                self.key
            )),
            None => self.bind(&node),
        };
        joined.unwrap_or_else(|error| raise(error));
    }

    fn name(&self) -> String {
        self.key.to_string()
    }

    fn is_stored(&self) -> bool {
        true
    }

    fn past(&self, cursor: Seq) -> Option<Shared> {
        let known = self.last_past.lock().clone().filter(|(at, _)| *at == cursor);
        if let Some((_, value)) = known {
            return Some(value);
        }
        let session = self.session().filter(|_| self.mounted_at.is_none_or(|at| at < cursor));
        let stored = session.as_ref().and_then(|session| session.past.get(&self.key, cursor));
        let value = self.decode(&self.key, stored).unwrap_or_else(|error| raise(error.into()));
        *self.last_past.lock() = Some((cursor, Arc::clone(&value)));
        Some(value)
    }

    fn store(self: Arc<Self>, transaction: &Transaction, write: Written) -> anyhow::Result<()> {
        let session = self.session();
        let edit = match write {
            Written::Part(mirrored) => mirrored()?,
            Written::Whole => None,
        };
        let fits = |edit: &Mirrored| {
            let Some(session) = &session else { return true };
            let fits = session.books().ledger.get(&self.key).is_some_and(|whole| edit.fits(whole));
            fits && !self.foreign.load(Ordering::Relaxed)
        };
        let change = match (edit.filter(fits), self.handle.get()) {
            (Some(edit), _) => change_of(edit),
            (None, Some(handle)) => Change::Set(handle.encode()?),
            (None, None) => return Ok(()),
        };
        if let Some(session) = session {
            let key = Arc::clone(&self.key);
            transaction.defer(KeyWrite { session, key, change, origin: Origin::Signal(self) });
        }
        Ok(())
    }
}

/// An edit of a part, in the database's terms.
pub(super) fn change_of(Mirrored { path, write }: Mirrored) -> Change {
    let segment = |step| match step {
        MirrorStep::Field(name) => Segment::Field(name),
        MirrorStep::Index(index) => Segment::Index(index),
    };
    let op = match write {
        Write::Set(value) | Write::Insert(value) => Op::Set(value),
        Write::Push(value) => Op::Push(value),
        Write::Remove => Op::Remove,
    };
    Change::Edit(vec![Edit { path: path.into_iter().map(segment).collect(), op }])
}
