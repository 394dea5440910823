//! Polls the workflow and, between polls, commits what it has written.

use std::future::poll_fn;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::task::AtomicWaker;
use serde_json::Value;
use smithers_db::{Journal, Status};

use super::Session;
use super::session::Queued;
use crate::{Event, Halt, Running, reactive};

pub(super) struct Pump {
    session: Arc<Session>,
    journal: Arc<Journal>,
    commit: Option<BoxFuture<'static, smithers_db::Result<()>>>,
    /// Why nothing more can be committed.
    failure: Option<smithers_db::Error>,
}

/// Keeps the wakes that arrive during a poll from the runtime, which would take each for a yield.
#[derive(Default)]
struct Latch {
    woken: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Latch {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}

impl Pump {
    pub fn new(session: Arc<Session>, journal: Arc<Journal>) -> Self {
        Self { session, journal, commit: None, failure: None }
    }

    pub async fn run(&mut self, mut workflow: Running<'_>) -> Result<Value, Halt> {
        let latch = Arc::new(Latch::default());
        let waker = Waker::from(Arc::clone(&latch));
        let mut beside = FuturesUnordered::new();
        poll_fn(|cx| {
            drop((latch.task.take(), self.session.pump.take()));
            _ = self.poll_commit(cx);
            latch.woken.store(false, Ordering::SeqCst);
            let polled = reactive::detached(|| {
                let cx = &mut Context::from_waker(&waker);
                while let Poll::Ready(Some(())) = beside.poll_next_unpin(cx) {}
                workflow.as_mut().poll(cx)
            });
            if polled.is_ready() {
                return polled;
            }

            latch.task.register(cx.waker());
            self.session.pump.register(cx.waker());
            let spawned = take(&mut self.session.books().spawned);
            let more_to_do = !spawned.is_empty() || latch.woken.load(Ordering::SeqCst);
            beside.extend(spawned);
            if (self.submit() && self.poll_commit(cx).is_ready()) || more_to_do {
                cx.waker().wake_by_ref();
            } else if self.commit.is_none() {
                self.session.strand_idlers();
            }
            Poll::Pending
        })
        .await
    }

    /// Commits all that is left, together with how the run ended.
    pub async fn finish(
        mut self,
        status: Status,
        reason: Option<String>,
    ) -> smithers_db::Result<()> {
        poll_fn(|cx| self.poll_commit(cx)).await;
        self.session.books().next.batch.finish = Some((status, reason));
        while self.submit() {
            poll_fn(|cx| self.poll_commit(cx)).await;
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Sends the next commit on its way, unless one is, and says whether it did.
    fn submit(&mut self) -> bool {
        if self.commit.is_some() || self.failure.is_some() || self.session.books().next.is_empty() {
            return false;
        }
        // Another thread's transaction must not be cut in two.
        let mut batch = reactive::between_commits(|| {
            let mut books = self.session.books();
            let mut next = take(&mut books.next);
            books.in_flight = Some(take(&mut next.waiters));
            next
        });
        batch.batch.nodes.extend(batch.nodes.into_iter().map(|queued| match queued {
            Queued::Node(node) => node.take_row(),
            Queued::Row(row) => *row,
        }));
        self.commit = Some(Box::pin(self.journal.commit(batch.batch)));
        true
    }

    fn poll_commit(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(commit) = &mut self.commit else { return Poll::Ready(()) };
        let result = std::task::ready!(commit.as_mut().poll(cx));
        self.commit = None;
        match result {
            Ok(()) => {
                let mut books = self.session.books();
                books.committed += 1;
                let waiters = books.in_flight.take();
                drop(books);
                waiters.into_iter().flatten().for_each(Waker::wake);
                self.session.run.emit(|| Event::Committed);
            }
            Err(error) => {
                self.session.fault(&error);
                self.failure = Some(error);
                self.close();
            }
        }
        Poll::Ready(())
    }

    fn close(&self) {
        let mut books = self.session.books();
        books.closed = true;
        let (next, in_flight) = (take(&mut books.next), books.in_flight.take());
        // These hold nodes, which hold the session.
        let rest = (take(&mut books.tasks), take(&mut books.spawned), take(&mut books.mailbox));
        drop((books, rest));
        next.waiters.into_iter().chain(in_flight.into_iter().flatten()).for_each(Waker::wake);
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.close();
    }
}
