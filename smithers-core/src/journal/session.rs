//! A run's hold on its execution.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smithers_db::engine::{Ending, Journal, Memory, NodeEnd, NodeKind, NodeRow, Past, TOP};
use smithers_db::{Db, Millis, Seq, json};

use super::fact::{Fact, FactWrite, Facts};
use super::inbox::Inbox;
use super::ledger::QueuedLedger;
use super::load::Loaded;
use super::queue::CommitQueue;
use super::tasks::{Tasks, Totals};
use crate::clock::Clock;
use crate::failure::Halt;
use crate::interrupt::{Interrupter, Interruption};
use crate::remedy::{Remedy, Wording};

/// Everything that a run records. Each part has a lock of its own, and adds to the one queue.
pub(crate) struct Session {
    pub queue: Arc<CommitQueue>,
    /// The keys of `db.state()`.
    pub keys: QueuedLedger,
    /// The signals that have no name, once they have changed.
    pub signals: QueuedLedger,
    pub tasks: Tasks,
    pub inbox: Inbox,
    pub clock: Clock,
    interrupter: Interrupter,
    wording: Wording,
    totals: Arc<Mutex<Totals>>,
    /// The facts of the whole execution, which outlive a root.
    facts: Mutex<Facts>,
    /// The hashes of the sources whose outlines this process has stored.
    stored_outlines: Mutex<HashSet<i64>>,
    execution: Mutex<Arc<Execution>>,
    attachment: AtomicU32,
}

/// What stays the same for as long as a session is attached to one execution.
pub(crate) struct Execution {
    pub db: Db,
    /// Whether the user named it. Nobody can resume one that the run made for itself.
    pub is_resumable: bool,
    /// The moment at which the work that this run continues began. Earlier passes do not count.
    pub since: Seq,
    /// When the previous process was last seen.
    pub last_active: Option<Millis>,
    /// The keys and the signals, as they were at the moments that resumed nodes read them.
    pub past_keys: Past,
    pub past_signals: Past,
    /// What earlier executions left in remembered keys, when this run began.
    pub memory: Memory,
}

impl Session {
    pub fn new(loaded: Loaded, clock: Clock, interrupter: Interrupter, wording: Wording) -> Self {
        let queue = Arc::<CommitQueue>::default();
        let totals = Arc::<Mutex<Totals>>::default();
        let session = Self {
            keys: QueuedLedger::new(Arc::clone(&queue), |batch| &mut batch.transitions),
            signals: QueuedLedger::new(Arc::clone(&queue), |batch| &mut batch.signals),
            tasks: Tasks::new(Arc::clone(&queue), clock.clone(), Arc::clone(&totals)),
            inbox: Inbox::new(Arc::clone(&queue), interrupter.clone()),
            queue,
            clock,
            interrupter,
            wording,
            totals,
            facts: Mutex::default(),
            stored_outlines: Mutex::default(),
            execution: Mutex::new(Arc::clone(&loaded.execution)),
            attachment: AtomicU32::new(0),
        };
        session.attach(loaded);
        session
    }

    /// Records all that follows in another execution. A `<SmithersProvider>` does this, once.
    pub fn attach(&self, loaded: Loaded) {
        self.queue.attach(loaded.journal, loaded.moment);
        self.queue.push(|batch| batch.nodes = loaded.reopened);
        self.keys.reset(loaded.keys);
        self.signals.reset(loaded.signals);
        *self.totals.lock() = loaded.totals;
        *self.facts.lock() = loaded.facts;
        self.stored_outlines.lock().clear();
        *self.execution.lock() = loaded.execution;
    }

    /// Leaves the present execution, before attaching another.
    pub fn detach(&self) {
        self.inbox.close();
        self.attachment.fetch_add(1, Ordering::Relaxed);
    }

    /// Changes with each [`detach`](Self::detach). A row from before belongs to another execution.
    pub fn attachment(&self) -> u32 {
        self.attachment.load(Ordering::Relaxed)
    }

    /// Frees the execution, and lets go of all that may hold a node, and through it this session.
    pub fn close(&self) {
        self.queue.close();
        self.inbox.close();
        self.tasks.clear();
    }

    pub fn execution(&self) -> Arc<Execution> {
        Arc::clone(&self.execution.lock())
    }

    /// For reading.
    pub fn journal(&self) -> Result<Arc<Journal>, Halt> {
        self.queue.journal().ok_or(Halt::Interrupted)
    }

    pub fn totals(&self) -> Totals {
        *self.totals.lock()
    }

    pub fn update_totals<R>(&self, change: impl FnOnce(&mut Totals) -> R) -> R {
        change(&mut self.totals.lock())
    }

    /// The end of a node, as of now.
    pub fn node_end(&self, ending: Ending, value: Option<String>, worked: bool) -> NodeEnd {
        NodeEnd { seq: self.queue.tick(), at: self.clock.now(), ending, value, worked }
    }

    /// Writes a row that no running node stands for.
    pub fn save_row(&self, row: NodeRow) {
        self.queue.put_node(row, None);
    }

    /// `worked` says whether the fact's node has started a step or changed state.
    pub fn save_fact(&self, parent: Seq, write: FactWrite, worked: bool) {
        let FactWrite { row: id, name, json } = write;
        let at = self.clock.now();
        self.save_row(NodeRow {
            id,
            parent,
            kind: NodeKind::Fact,
            label: name,
            shape: 0,
            position: 0,
            cursor: id,
            detail: None,
            variables: None,
            reopened: 0,
            started_at: at,
            end: Some(NodeEnd { seq: id, at, ending: Ending::Done, value: Some(json), worked }),
        });
    }

    /// A value of one of the engine's own facts, as it is stored. A failure stops the run.
    pub fn encode_fact<T: Serialize>(&self, fact: &Fact<T>, value: &T) -> Option<String> {
        match json::encode(value) {
            Ok(json) => Some(json.to_string()),
            Err(cause) => {
                let text = format!("the fact `{}` cannot be stored: {cause}", fact.name());
                self.interrupter.raise(Interruption::Fault(text));
                None
            }
        }
    }

    /// Records a fact about the whole execution, which every later pass can recall.
    pub fn remember<T: Serialize>(&self, fact: Fact<T>, value: &T) {
        if let Some(json) = self.encode_fact(&fact, value) {
            self.remember_json(&fact, json);
        }
    }

    pub fn remember_json<T>(&self, fact: &Fact<T>, json: String) {
        let new_row = self.queue.tick();
        let write = self.facts.lock().set(fact, json, new_row);
        if let Some(write) = write {
            self.save_fact(TOP, write, false);
        }
    }

    /// A fact that cannot be read refuses the resume: taking it for absent could repeat paid work.
    pub fn recall<T: DeserializeOwned>(&self, fact: Fact<T>) -> Result<Option<T>, Halt> {
        let recalled = self.facts.lock().get(&fact);
        recalled
            .map_err(|error| self.refuse(&format!("{error}. Resume with the build that stored it")))
    }

    pub fn has_fact<T>(&self, fact: &Fact<T>) -> bool {
        self.facts.lock().contains(fact)
    }

    /// The facts whose names begin with the name of `family`.
    pub fn family<T>(&self, family: &Fact<T>) -> Vec<Fact<T>> {
        self.facts.lock().family(family)
    }

    /// Whether the outline of the source with this hash is yet to be stored. It says so only once.
    pub fn needs_outline(&self, source: i64) -> bool {
        self.execution.lock().is_resumable && self.stored_outlines.lock().insert(source)
    }

    /// A remedy, in the words of whatever started the run.
    pub fn advise(&self, remedy: Remedy<'_>) -> String {
        (self.wording.0)(remedy)
    }

    /// Stops the run because the journal does not fit. `advice` gives the problem and a way on.
    pub fn refuse(&self, advice: &str) -> Halt {
        let fresh = self.advise(Remedy::Fresh);
        let text = format!("cannot resume: {advice}, or start again with {fresh}");
        self.interrupter.raise(Interruption::Refused(text))
    }

    /// Stops the run because storage has failed.
    pub fn fault(&self, error: &smithers_db::Error) -> Halt {
        self.interrupter.raise(Interruption::Fault(error.to_string()))
    }
}
