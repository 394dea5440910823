//! The writes that wait for the next commit, and those who wait for them to be on disk.

use std::future::poll_fn;
use std::mem::{replace, take};
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures_util::future::BoxFuture;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use smithers_db::engine::{Batch, CAUGHT_FAILURES, Journal, NodeKind, NodeRow, TranscriptRow};
use smithers_db::{Error, Result, Seq, Status};

use crate::failure::Halt;
use crate::reactive;

/// More waiting rows or transcript than this make their author wait for the disk.
const BACKLOG_ROWS: usize = 4096;
const BACKLOG_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct CommitQueue {
    state: Mutex<State>,
    commit_loop: AtomicWaker,
}

#[derive(Default)]
struct State {
    /// `None` once nothing more will be committed. Letting go of it frees the execution, so a
    /// handle that a user keeps cannot keep the execution's lock.
    journal: Option<Arc<Journal>>,
    /// The last moment that was given out. All of an execution's rows take their ids from here.
    moment: Seq,
    next: Batch,
    next_transcript_bytes: usize,
    /// Counts the batches, so that a [`RowTicket`] is good for only one.
    next_number: u64,
    waiting_for_next: Vec<Waker>,
    /// Those who wait for the commit that is on its way to disk, if one is.
    waiting_for_current: Option<Vec<Waker>>,
    committed: u64,
    has_ended: bool,
    failure: Option<Error>,
}

/// Where a node's row waits, so that a node which changes again before the commit is still one row.
#[derive(Clone, Copy)]
pub(crate) struct RowTicket {
    batch: u64,
    index: usize,
}

impl State {
    fn take_next(&mut self) -> Batch {
        self.next_number += 1;
        self.next_transcript_bytes = 0;
        // The next batch is likely to be as long, and growing it would copy its rows several times.
        let next = Batch {
            nodes: Vec::with_capacity(self.next.nodes.len()),
            tasks: Vec::with_capacity(self.next.tasks.len()),
            ..Batch::default()
        };
        replace(&mut self.next, next)
    }

    fn has_backlog(&self) -> bool {
        self.next.nodes.len() + self.next.transcript.len() > BACKLOG_ROWS
            || self.next_transcript_bytes > BACKLOG_BYTES
    }
}

impl CommitQueue {
    /// Sends later commits to `journal`, whose last moment is `moment`. What waits is dropped.
    pub(super) fn attach(&self, journal: Journal, moment: Seq) {
        let mut state = self.state.lock();
        state.take_next();
        state.journal = Some(Arc::new(journal));
        state.moment = moment;
    }

    /// For reading. There is none once the run has ended.
    pub fn journal(&self) -> Option<Arc<Journal>> {
        self.state.lock().journal.clone()
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().journal.is_none()
    }

    /// Whether the run's end has been queued.
    pub fn has_ended(&self) -> bool {
        self.state.lock().has_ended
    }

    /// Why nothing more can be committed, if a commit has failed.
    pub fn failure(&self) -> Option<Error> {
        self.state.lock().failure.clone()
    }

    /// The last moment that was given out.
    pub fn moment(&self) -> Seq {
        self.state.lock().moment
    }

    /// Gives out the next moment.
    pub fn tick(&self) -> Seq {
        let mut state = self.state.lock();
        state.moment += 1;
        state.moment
    }

    /// Adds to the next commit.
    pub fn push(&self, write: impl FnOnce(&mut Batch)) {
        write(&mut self.state.lock().next);
        self.commit_loop.wake();
    }

    pub(super) fn push_transcript(&self, row: TranscriptRow, bytes: usize) {
        self.state.lock().next_transcript_bytes += bytes;
        self.push(|batch| batch.transcript.push(row));
    }

    /// Adds a node's row, in place of its `earlier` one if that is still waiting.
    pub fn put_node(&self, row: NodeRow, earlier: Option<RowTicket>) -> RowTicket {
        let mut state = self.state.lock();
        if let Some(ticket) = earlier.filter(|ticket| ticket.batch == state.next_number) {
            state.next.nodes[ticket.index] = row;
            return ticket;
        }
        let ticket = RowTicket { batch: state.next_number, index: state.next.nodes.len() };
        state.next.nodes.push(row);
        drop(state);
        self.commit_loop.wake();
        ticket
    }

    /// Takes back the last facts of a node that has finished, as no resume will read them.
    pub fn drop_last_facts(&self, node: Seq) {
        let is_unread = |row: &mut NodeRow| {
            row.kind == NodeKind::Fact && row.parent == node && &*row.label != CAUGHT_FAILURES
        };
        let mut state = self.state.lock();
        while state.next.nodes.pop_if(is_unread).is_some() {}
    }

    /// Resolves when everything written so far is on disk.
    pub fn synced(&self) -> impl Future<Output = Result<(), Halt>> {
        let state = self.state.lock();
        let current = u64::from(state.waiting_for_current.is_some());
        let next = u64::from(!state.next.is_empty());
        let target = state.committed + current + next;
        let mut registered: Option<Waker> = None;
        poll_fn(move |cx| {
            let state = &mut *self.state.lock();
            if state.committed >= target {
                return Poll::Ready(Ok(()));
            }
            if state.journal.is_none() {
                return Poll::Ready(Err(Halt::Interrupted));
            }
            if !registered.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
                let waiting = match &mut state.waiting_for_current {
                    Some(waiting) if state.committed + 1 == target => waiting,
                    _ => &mut state.waiting_for_next,
                };
                waiting.push(cx.waker().clone());
                registered = Some(cx.waker().clone());
            }
            Poll::Pending
        })
    }

    /// Waits for the disk if it has fallen behind. That bounds memory, and lets timers fire.
    pub async fn wait_if_behind(&self) -> Result<(), Halt> {
        let is_behind = self.state.lock().has_backlog();
        if is_behind { self.synced().await } else { Ok(()) }
    }

    /// Wakes `waker` at once, unless the disk has fallen behind. Then it waits for one commit.
    pub fn wake_unless_behind(&self, waker: &Waker) {
        let mut state = self.state.lock();
        let is_behind = state.has_backlog();
        match &mut state.waiting_for_current {
            Some(waiting) if is_behind => waiting.push(waker.clone()),
            _ => waker.wake_by_ref(),
        }
    }

    /// Commits all that is left, together with how the run ended, and frees the execution.
    pub async fn finish(&self, status: Status, reason: Option<String>) {
        self.state.lock().has_ended = true;
        self.push(|batch| batch.finish = Some((status, reason)));
        // A commit that fails is kept as the queue's `failure`.
        _ = self.synced().await;
        self.close();
    }

    /// Frees the execution. What has not been committed by now never is, as after a crash.
    pub fn close(&self) {
        let mut state = self.state.lock();
        let journal = state.journal.take();
        let mut waiting = take(&mut state.waiting_for_next);
        waiting.extend(state.waiting_for_current.iter_mut().flat_map(take));
        drop(state);
        drop(journal);
        for waker in waiting {
            waker.wake();
        }
    }
}

/// The commit loop's side.
impl CommitQueue {
    /// Has `waker` woken by the next write. With `None`, no write wakes anything.
    pub fn set_commit_loop(&self, waker: Option<&Waker>) {
        match waker {
            Some(waker) => self.commit_loop.register(waker),
            None => drop(self.commit_loop.take()),
        }
    }

    pub fn wake_commit_loop(&self) {
        self.commit_loop.wake();
    }

    /// Sends all that waits to the disk, if anything does. Call [`end_commit`](Self::end_commit)
    /// with its result before beginning another.
    pub fn begin_commit(&self) -> Option<BoxFuture<'static, Result<()>>> {
        if self.state.lock().next.is_empty() {
            return None;
        }
        // Another thread may be half-way through adding the writes of one transaction.
        let (journal, batch) = reactive::between_commits(|| {
            let mut state = self.state.lock();
            let journal = state.journal.clone()?;
            state.waiting_for_current = Some(take(&mut state.waiting_for_next));
            Some((journal, state.take_next()))
        })?;
        Some(Box::pin(journal.commit(batch)))
    }

    pub fn end_commit(&self, result: &Result<()>) {
        let mut state = self.state.lock();
        if let Err(error) = result {
            state.failure = Some(error.clone());
            drop(state);
            return self.close();
        }
        state.committed += 1;
        let waiting = state.waiting_for_current.take();
        drop(state);
        for waker in waiting.into_iter().flatten() {
            waker.wake();
        }
    }
}
