//! Signals that have no name. Their changes are recorded beside the execution's state.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smithers_db::engine::Change;
use smithers_db::{Seq, json};
use smithers_secrets::Redactor;

use super::signal_set::{add_signal, note_other_kind};
use crate::failure::Halt;
use crate::journal::{Provenance, facts};
use crate::reactive;
use crate::reactive::{
    Created, Deferred, Encode, Handle, Owner, Persistence, Shared, Signal, SignalValue, Store,
    Transaction, Written, field_encoder, raise,
};
use crate::schedule::{Node, Run};

/// What [`create_signal`] can record: any [`Recordable`](crate::Recordable), and `&'static str`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be recorded, so this signal would be lost on resume",
    note = "derive `serde::Serialize` and `serde::Deserialize` for it, or use `create_transient`"
)]
pub trait SignalData: Serialize + Deserialize<'static> {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + Deserialize<'static>> SignalData for T {}

/// Creates a signal. It is disposed with the component that creates it.
///
/// One that is created in a component's body is recorded, so a resume finds it as it was. One that
/// is created before the run is [transient](create_transient).
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// #[component]
/// fn Work() -> Workflow {
///     let phase = create_signal("research");
///     workflow! {
///         <Task run={async || {}} on_finished={|()| phase.set("implement")} />
///     }
/// }
/// # fn main() {}
/// ```
#[track_caller]
pub fn create_signal<T: SignalValue + SignalData>(value: T) -> Signal<T> {
    let Some(node) = Node::mounting() else { return Signal::in_memory(value) };
    let codec = Codec {
        encode: field_encoder::<T>(|value| Ok(json::encode(value)?)),
        decode: |value| Ok(Arc::new(json::decode_borrowed::<T>(value)?)),
        type_name: std::any::type_name::<T>(),
    };
    Signal::typed(RecordedSignal::create(&node, Arc::new(value), codec))
}

/// Creates a store: a [signal](create_signal) whose parts are signals too.
///
/// `#[derive(Store)]` adds a method for each field. Vectors have [`at`](Signal::at) and
/// [`push`](Signal::push), and maps have [`key`](Signal::key) and [`insert`](Signal::insert).
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # use serde::{Deserialize, Serialize};
/// #[derive(Clone, Default, PartialEq, Serialize, Deserialize, Store)]
/// struct Progress {
///     phase: String,
///     findings: Vec<String>,
/// }
///
/// # fn main() {
/// let progress = create_store(Progress::default());
/// progress.findings().push("a flaky test".into());
/// assert_eq!(progress.findings().len(), 1);
/// # }
/// ```
#[track_caller]
pub fn create_store<T: SignalValue + SignalData>(value: T) -> Store<T> {
    create_signal(value)
}

/// Creates a signal or a store for a value that cannot be serialised, such as a connection.
///
/// It is not recorded, so a resume is refused if one that is still alive has changed.
///
/// ```
/// # use smithers_core::*;
/// let last_seen = create_transient(std::time::Instant::now());
/// last_seen.set(std::time::Instant::now());
/// ```
#[track_caller]
pub fn create_transient<T: SignalValue>(value: T) -> Signal<T> {
    note_other_kind();
    Signal::in_memory(value)
}

struct Codec {
    encode: Encode,
    decode: fn(&'static Value) -> Result<Shared, json::Error>,
    type_name: &'static str,
}

pub(super) struct RecordedSignal {
    /// The variables of the `let` that created it, or `""` if the macros could not see one.
    pub variables: &'static str,
    pub created: Created,
    codec: Codec,
    handle: OnceLock<Handle>,
    /// The transaction of the body that created it, whose writes are only initialisation.
    created_in: Option<u64>,
    /// Unset in a run that has no journal to resume.
    storage: OnceLock<Storage>,
    /// The transaction that will store the whole value, and so need not store its parts.
    whole_pending_in: Mutex<Option<u64>>,
}

struct Storage {
    /// The node that cannot be resumed without this signal.
    node: Weak<Node>,
    run: Weak<Run>,
    key: String,
    initial: Shared,
    /// The past values that have been decoded, by the id of their transition.
    past: Mutex<HashMap<Seq, Shared>>,
}

impl RecordedSignal {
    #[track_caller]
    fn create(node: &Arc<Node>, value: Shared, codec: Codec) -> Handle {
        let encode = Arc::clone(&codec.encode);
        let signal = Arc::new(Self {
            variables: node.current_let(),
            created: Location::caller(),
            codec,
            handle: OnceLock::new(),
            created_in: reactive::transaction().map(|transaction| transaction.id()),
            storage: OnceLock::new(),
            whole_pending_in: Mutex::default(),
        });
        let handle = Handle::new(value, Some((signal.clone(), encode)));
        _ = signal.handle.set(handle);
        if let Err(halt) = add_signal(node, signal) {
            raise(halt.into_error());
        }
        handle
    }

    pub fn type_name(&self) -> &'static str {
        self.codec.type_name
    }

    /// The committed value. `None` once the signal is disposed of.
    pub fn value(&self) -> Option<Shared> {
        self.handle.get()?.committed()
    }

    /// The JSON to store. There is none for what JSON cannot hold, such as NaN, or for a secret.
    pub fn encode(&self, run: &Run, value: &Shared) -> anyhow::Result<Value> {
        let json = reactive::catch(|| (self.codec.encode)(&**value))??;
        let redactor = run.settings.secrets.redactor();
        anyhow::ensure!(!holds_secret(&json, &redactor), "it holds a secret");
        Ok(json)
    }

    /// The JSON is leaked, since the value may borrow from it for ever, as a `&'static str` does.
    /// A resume decodes each stored version once.
    pub fn decode(&self, run: &Run, json: Value) -> Result<Shared, Halt> {
        (self.codec.decode)(Box::leak(Box::new(json))).map_err(|cause| {
            run.session.refuse(&format!(
                "the recorded value of the signal created at {} is not a `{}`: {cause}. Undo the edit",
                self.created,
                self.type_name()
            ))
        })
    }

    /// Gives the signal the value that storage has for it.
    pub fn restore(&self, value: Shared) -> anyhow::Result<()> {
        let Some(handle) = self.handle.get() else { return Ok(()) };
        reactive::detached(|| reactive::try_atomically(|now| handle.follow_storage(now, value)))
    }

    /// Stores its changes under `key` from now on. Until the first, it counts as holding `initial`.
    pub fn attach(&self, node: &Arc<Node>, key: String, initial: Shared) {
        _ = self.storage.set(Storage {
            node: Arc::downgrade(node),
            run: Arc::downgrade(&node.run),
            key,
            initial,
            past: Mutex::default(),
        });
    }

    fn attached(&self) -> Option<(Arc<Run>, &Storage)> {
        let storage = self.storage.get()?;
        Some((storage.run.upgrade()?, storage))
    }

    /// The change that stores the whole committed value. `None` if the signal is not being stored.
    pub fn whole_change(&self) -> Option<anyhow::Result<Change>> {
        let (run, _) = self.attached()?;
        Some(self.encode(&run, &self.value()?).map(Change::Set))
    }

    /// Records a change, or why there is none to store, and says whether that changes anything.
    pub fn record(&self, change: anyhow::Result<Change>) -> bool {
        let Some((run, storage)) = self.attached() else { return false };
        let Some(node) = storage.node.upgrade() else { return false };
        let signals = &run.session.signals;
        if matches!(change, Ok(Change::Edit(_))) && !signals.contains(&storage.key) {
            // An earlier write of the same commit has found that the value cannot be stored.
            return true;
        }

        let unrecorded = facts::unrecorded_signal(&storage.key);
        match change {
            Ok(change) => {
                if node.has_fact(unrecorded.clone()) {
                    node.remember(unrecorded, &None);
                }
                signals.apply(&storage.key, change, &mut None, Provenance::default())
            }
            // The run can go on, and only a resume would miss the value.
            Err(cause) => {
                let why =
                    format!("the signal created at {} is not recorded, as {cause}", self.created);
                node.remember(unrecorded, &Some(why));
                // This makes the next write store the whole value.
                signals.forget(&storage.key);
                true
            }
        }
    }
}

fn holds_secret(value: &Value, redactor: &Redactor) -> bool {
    match value {
        Value::String(text) => redactor.finds(text),
        Value::Array(items) => items.iter().any(|item| holds_secret(item, redactor)),
        Value::Object(fields) => {
            fields.iter().any(|(name, field)| redactor.finds(name) || holds_secret(field, redactor))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

fn edit_holds_secret(edit: &json::Edit, redactor: &Redactor) -> bool {
    let names_secret = |segment: &json::Segment| matches!(segment, json::Segment::Field(name) if redactor.finds(name));
    edit.path.iter().any(names_secret)
        || edit.op.value().is_some_and(|value| holds_secret(value, redactor))
}

impl Drop for RecordedSignal {
    fn drop(&mut self) {
        if let Some((run, storage)) = self.attached() {
            run.session.signals.forget(&storage.key);
        }
    }
}

impl Persistence for RecordedSignal {
    fn name(&self) -> String {
        let is_one_variable = !self.variables.is_empty() && !self.variables.contains(' ');
        if is_one_variable {
            self.variables.to_owned()
        } else {
            format!("the signal created at {}", self.created)
        }
    }

    fn is_stored(&self) -> bool {
        self.attached().is_some_and(|(run, _)| !run.session.queue.is_closed())
    }

    fn past(&self, cursor: Seq) -> Option<Shared> {
        let (run, storage) = self.attached()?;
        let execution = run.session.execution();
        let Some((id, json)) = execution.past_signals.version(&storage.key, cursor) else {
            return Some(Arc::clone(&storage.initial));
        };
        if let Some(known) = storage.past.lock().get(&id) {
            return Some(Arc::clone(known));
        }
        let value = self.decode(&run, json.clone()).unwrap_or_else(|halt| raise(halt.into_error()));
        storage.past.lock().insert(id, Arc::clone(&value));
        Some(value)
    }

    fn store(self: Arc<Self>, transaction: &Transaction, write: Written) -> anyhow::Result<()> {
        let Some((run, storage)) = self.attached() else { return Ok(()) };
        if *self.whole_pending_in.lock() == Some(transaction.id()) {
            return Ok(());
        }
        // A part that cannot be stored is dealt with when the whole cannot be.
        let edit = match write {
            Written::Part(as_json) => as_json().unwrap_or(None),
            Written::Whole => None,
        };
        let edit = edit.filter(|edit| {
            run.session.signals.fits(&storage.key, edit)
                && !edit_holds_secret(edit, &run.settings.secrets.redactor())
        });
        if edit.is_none() {
            *self.whole_pending_in.lock() = Some(transaction.id());
        }
        let is_initialisation = self.created_in == Some(transaction.id());
        transaction.defer(SignalWrite {
            signal: self,
            run,
            edit,
            prepared: None,
            is_initialisation,
        });
        Ok(())
    }
}

/// A change of a signal that waits for its transaction to commit.
struct SignalWrite {
    signal: Arc<RecordedSignal>,
    run: Arc<Run>,
    /// `None` for the whole value, which is encoded only once, when the transaction commits.
    edit: Option<json::Edit>,
    prepared: Option<anyhow::Result<Change>>,
    is_initialisation: bool,
}

impl Deferred for SignalWrite {
    fn prepare(&mut self) {
        if self.edit.is_none() {
            *self.signal.whole_pending_in.lock() = None;
        }
        let is_stored = self
            .signal
            .storage
            .get()
            .is_some_and(|storage| self.run.session.signals.contains(&storage.key));
        self.prepared = match self.edit.take() {
            Some(edit) if is_stored => Some(Ok(Change::Edit(vec![edit]))),
            _ => self.signal.whole_change(),
        };
    }

    fn publish(self: Box<Self>, _: &mut Option<i64>) {
        let Some(change) = self.prepared else { return };
        if self.signal.record(change)
            && !self.is_initialisation
            && let Some(author) = self.run.author()
        {
            author.changed_state();
        }
    }
}
