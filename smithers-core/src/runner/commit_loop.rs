//! Polls the workflow and, between polls, commits what it has written.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker, ready};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::task::AtomicWaker;

use crate::event::Event;
use crate::reactive;
use crate::schedule::Run;

pub(super) struct CommitLoop {
    run: Arc<Run>,
    /// The commit that is on its way to disk. The next one gathers meanwhile.
    current: Option<BoxFuture<'static, smithers_db::Result<()>>>,
}

/// Notes the wakes that arrive during a poll. Passed on, each would count with tokio as a yield.
#[derive(Default)]
struct WakeFlag {
    is_woken: AtomicBool,
    /// Empty during a poll.
    task: AtomicWaker,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}

impl CommitLoop {
    pub fn new(run: Arc<Run>) -> Self {
        Self { run, current: None }
    }

    /// Runs `workflow`, and the futures that are spawned beside it, until it ends.
    pub async fn run<T>(mut self, workflow: impl Future<Output = T>) -> T {
        let run = Arc::clone(&self.run);
        let flag = Arc::new(WakeFlag::default());
        let waker = Waker::from(Arc::clone(&flag));
        let mut workflow = pin!(workflow);
        let mut background = FuturesUnordered::new();
        poll_fn(|cx| {
            drop(flag.task.take());
            run.session.queue.set_commit_loop(None);
            _ = self.poll_commit(cx);
            flag.is_woken.store(false, Ordering::SeqCst);
            let polled = reactive::detached(|| {
                let cx = &mut Context::from_waker(&waker);
                while let Poll::Ready(Some(())) = background.poll_next_unpin(cx) {}
                workflow.as_mut().poll(cx)
            });
            if polled.is_ready() {
                return polled;
            }

            flag.task.register(cx.waker());
            run.session.queue.set_commit_loop(Some(cx.waker()));
            let spawned = run.take_spawned();
            let has_more_to_do = !spawned.is_empty() || flag.is_woken.load(Ordering::SeqCst);
            background.extend(spawned);
            // Commits are cut only here, between two polls of the workflow.
            let has_committed = self.begin_commit() && self.poll_commit(cx).is_ready();
            if has_committed || has_more_to_do {
                cx.waker().wake_by_ref();
            } else if self.current.is_none() {
                run.signal_waits.fail_deadlocked(&run);
            }
            Poll::Pending
        })
        .await
    }

    /// Sends the next commit on its way, unless one is, and says whether it did.
    fn begin_commit(&mut self) -> bool {
        if self.current.is_some() {
            return false;
        }
        self.current = self.run.session.queue.begin_commit();
        self.current.is_some()
    }

    fn poll_commit(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(commit) = &mut self.current else { return Poll::Ready(()) };
        let result = ready!(commit.as_mut().poll(cx));
        self.current = None;
        if let Err(error) = &result {
            self.run.session.fault(error);
        }
        self.run.session.queue.end_commit(&result);
        if result.is_ok() {
            self.run.emit(|| Event::Committed);
        }
        Poll::Ready(())
    }
}

impl Drop for CommitLoop {
    fn drop(&mut self) {
        self.run.close();
    }
}
