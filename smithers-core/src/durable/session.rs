//! One process's hold on one execution, and the writes that wait for the next commit.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::future::poll_fn;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Poll, Waker};

use futures_util::future::BoxFuture;
use futures_util::task::AtomicWaker;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use smithers_db::{
    Batch, Db, Ending, Journal, Ledger, Millis, NodeEnd, NodeKind, NodeRow, Past, Seq, Spend, TOP,
    json, now,
};

use super::fact::FactWrite;
use super::idle::Idlers;
use super::inbox::Mailbox;
use super::persisted::Binding;
use super::tasks::OpenTask;
use super::{Fact, Facts, align, record};
use crate::interrupt::Interruption;
use crate::run::{Provided, Run};
use crate::schedule::{Node, Shape};
use crate::{Halt, facts};

/// More waiting rows than this make their author wait for the disk.
const BACKLOG_ROWS: usize = 2048;
const BACKLOG_BYTES: usize = 4 << 20;

pub(crate) struct Session {
    pub run: Arc<Run>,
    pub db: Db,
    pub runtime: tokio::runtime::Handle,
    /// The pump holds the journal, so that a handle which a user keeps cannot keep the lock.
    pub(super) journal: Weak<Journal>,
    pub(super) past: Past,
    pub(super) past_signals: Past,
    /// Whether the user named the journal. Nobody can resume one that the run made for itself.
    pub is_resumable: bool,
    /// Where the work that this session continues began. Earlier passes do not count.
    pub since: Seq,
    /// When the previous owner was last seen.
    pub last_active: Option<Millis>,
    pub(super) root: OnceLock<Weak<Node>>,
    pub(super) pump: AtomicWaker,
    pub(super) books: Mutex<Books>,
}

#[derive(Default)]
pub(crate) struct Books {
    pub(super) clock: Seq,
    pub(super) ledger: Ledger,
    /// The signals that have no name, once they have changed.
    pub(super) signals: Ledger,
    pub(super) bindings: HashMap<Arc<str>, Weak<Binding>>,
    /// The facts that outlive a root.
    pub(super) facts: Facts,
    pub(super) shapes: HashSet<i64>,
    pub(super) tasks: HashMap<Seq, OpenTask>,
    pub(super) mailbox: Mailbox,
    pub(super) idlers: Idlers,
    pub(super) spawned: Vec<BoxFuture<'static, ()>>,
    pub spend: Spend,
    pub steps: u64,
    pub(super) caught: u64,
    pub iterations: u64,
    /// Of the newest task or loop.
    pub iteration: u32,
    /// Whether a step or a key has used this journal, so that it is too late to name another.
    pub in_use: bool,
    pub(super) next: NextCommit,
    /// Those who wait for the commit that is on its way to disk, if one is.
    pub(super) in_flight: Option<Vec<Waker>>,
    pub(super) committed: u64,
    /// Nothing more will be committed.
    pub(super) closed: bool,
}

#[derive(Default)]
pub(super) struct NextCommit {
    pub nodes: Vec<Queued>,
    pub batch: Batch,
    pub transcript_bytes: usize,
    pub waiters: Vec<Waker>,
}

pub(super) enum Queued {
    /// Read when the commit is cut, so that a node that opens and ends in between is one row.
    Node(Arc<Node>),
    Row(Box<NodeRow>),
}

impl NextCommit {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.batch.is_empty()
    }

    fn is_large(&self) -> bool {
        self.nodes.len() + self.batch.transcript.len() > BACKLOG_ROWS
            || self.transcript_bytes > BACKLOG_BYTES
    }
}

impl Books {
    pub(super) fn tick(&mut self) -> Seq {
        self.clock += 1;
        self.clock
    }
}

pub(super) fn fact_row(parent: Seq, write: FactWrite, worked: bool) -> NodeRow {
    let FactWrite { row: id, name, json: text } = write;
    let at = now();
    NodeRow {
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
        end: Some(NodeEnd { seq: id, at, ending: Ending::Done, value: Some(text), worked }),
    }
}

impl Session {
    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock()
    }

    /// Changes the books, and has the pump look at them.
    pub(super) fn write<R>(&self, change: impl FnOnce(&mut Books) -> R) -> R {
        let result = change(&mut self.books());
        self.pump.wake();
        result
    }

    pub fn now(&self) -> Seq {
        self.books().clock
    }

    pub fn tick(&self) -> Seq {
        self.books().tick()
    }

    pub fn root(&self) -> Option<Arc<Node>> {
        self.root.get()?.upgrade()
    }

    /// The node whose code is running, or else the root.
    pub(super) fn author(&self) -> Option<Arc<Node>> {
        let current = Node::try_current().filter(|node| std::ptr::eq(&*node.session, self));
        current.or_else(|| self.root())
    }

    pub fn journal(&self) -> Result<Arc<Journal>, Halt> {
        self.journal.upgrade().ok_or(Halt::Interrupted)
    }

    /// One run has one journal, so nothing is recorded beside a provider.
    pub fn check_is_the_journal(&self) -> anyhow::Result<()> {
        match &*self.run.provided.lock() {
            Some(Provided::Running(session)) if std::ptr::eq(session.as_ptr(), self) => Ok(()),
            Some(_) => anyhow::bail!(
                "this is outside the run's `<SmithersProvider>`, so it could not be resumed; \
                 move it inside"
            ),
            None => Ok(()),
        }
    }

    /// Stops the run because storage has failed.
    pub fn fault(&self, error: &smithers_db::Error) -> Halt {
        self.run.settings.interrupter.raise(Interruption::Fault(error.to_string()))
    }

    pub fn save(&self, node: Arc<Node>) {
        self.write(|books| {
            // A closed session would keep the node, and the node the session, for ever.
            if !books.closed {
                books.next.nodes.push(Queued::Node(node));
            }
        });
    }

    pub fn save_fact(&self, parent: Seq, write: FactWrite, worked: bool) {
        self.save_row(fact_row(parent, write, worked));
    }

    /// Writes a row that no node stands for.
    pub fn save_row(&self, row: NodeRow) {
        self.write(|books| books.next.nodes.push(Queued::Row(Box::new(row))));
    }

    /// A fact's value as it is stored. One that JSON cannot hold stops the run.
    pub fn encode_fact<T: Serialize>(&self, fact: &Fact<T>, value: &T) -> Option<String> {
        match json::encode(value) {
            Ok(json) => Some(json.to_string()),
            Err(cause) => {
                let text = format!("the fact `{}` cannot be stored: {cause}", fact.name());
                self.run.settings.interrupter.raise(Interruption::Fault(text));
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
        let new_row = self.tick();
        let write = self.books().facts.set(fact, json, new_row);
        if let Some(write) = write {
            self.save_fact(TOP, write, false);
        }
    }

    pub fn recall<T: DeserializeOwned>(&self, fact: Fact<T>) -> Result<Option<T>, Halt> {
        let recalled = self.books().facts.get(&fact);
        // Taking the fact for absent could repeat work that was paid for.
        recalled
            .map_err(|error| self.refuse(&format!("{error}. Resume with the build that stored it")))
    }

    /// Stops the run because the journal does not fit. `advice` gives the problem and a way on.
    pub fn refuse(&self, advice: &str) -> Halt {
        let text = format!("cannot resume: {advice}, or start again with `--fresh`");
        self.run.settings.interrupter.raise(Interruption::Refused(text))
    }

    pub fn set_standing_notice(&self, topic: &str, text: Option<String>) {
        let fact = facts::standing_notice(self.since, topic);
        if text.is_some() || self.books().facts.contains(&fact) {
            self.remember(fact, &text);
        }
    }

    pub fn standing_notices(&self) -> Result<BTreeSet<String>, Halt> {
        let topics = self.books().facts.family(&facts::standing_notice(self.since, ""));
        let mut notices = BTreeSet::new();
        for topic in topics {
            notices.extend(self.recall(topic)?.flatten());
        }
        Ok(notices)
    }

    pub fn save_shape(&self, shape: &Shape) {
        if self.is_new_source(shape.hash) {
            self.remember(facts::shape(shape.hash), &align::outline(shape));
        }
    }

    /// Whether this is the first time that the process meets the source with this hash.
    pub fn is_new_source(&self, hash: i64) -> bool {
        self.books().shapes.insert(hash)
    }

    /// The end of node `id`, or `None` if it stays open.
    pub fn end_of(
        &self,
        id: Seq,
        result: &Result<Value, Halt>,
        keep: bool,
        worked: bool,
    ) -> Option<NodeEnd> {
        let (ending, value) = record::ending(result, keep)?;
        let mut books = self.books();
        // Nobody will read a finished node's facts, so those that are still here need no rows.
        let is_own = |queued: &mut Queued| matches!(queued, Queued::Row(row) if row.parent == id && row.kind == NodeKind::Fact);
        while ending == Ending::Done && books.next.nodes.pop_if(is_own).is_some() {}
        Some(NodeEnd { seq: books.tick(), at: now(), ending, value, worked })
    }

    /// Runs `future` beside the workflow.
    pub fn spawn(&self, future: BoxFuture<'static, ()>) {
        let mut future = Some(future);
        self.write(|books| books.spawned.extend(future.take_if(|_| !books.closed)));
    }

    /// Resolves when everything written so far is on disk.
    pub fn durable(&self) -> impl Future<Output = Result<(), Halt>> {
        let books = self.books();
        let commits_ahead =
            u64::from(books.in_flight.is_some()) + u64::from(!books.next.is_empty());
        let target = books.committed + commits_ahead;
        let mut waiting: Option<Waker> = None;
        poll_fn(move |cx| {
            let books = &mut *self.books();
            if books.committed >= target {
                return Poll::Ready(Ok(()));
            }
            if books.closed {
                return Poll::Ready(Err(Halt::Interrupted));
            }
            if !waiting.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
                let in_flight = books.in_flight.as_mut().filter(|_| books.committed + 1 == target);
                in_flight.unwrap_or(&mut books.next.waiters).push(cx.waker().clone());
                waiting = Some(cx.waker().clone());
            }
            Poll::Pending
        })
    }

    /// Waits for the disk if much is waiting for it, which bounds memory and lets timers fire.
    pub async fn keep_up(&self) -> Result<(), Halt> {
        let behind = self.books().next.is_large();
        if behind { self.durable().await } else { Ok(()) }
    }

    /// Wakes now, or if much is waiting for the disk, when the commit ahead of it has landed.
    pub fn wake_when_caught_up(&self, waker: &Waker) {
        let books = &mut *self.books();
        match books.in_flight.as_mut().filter(|_| books.next.is_large()) {
            Some(waiters) => waiters.push(waker.clone()),
            None => waker.wake_by_ref(),
        }
    }
}
