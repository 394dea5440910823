//! A thread that owns a connection and serves jobs in order.
//!
//! Nothing can cancel a job that was queued, so a dropped future never leaves half a transaction,
//! and no runtime has to outlive the work.
//!
//! While the thread is idle, a small commit goes *directly* to sqlx's thread, which saves waking
//! this one twice. Its caller polls it. If the caller lets go of it, or a job comes that needs the
//! connection, this thread polls it to its end.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll};
use std::thread;

use futures_executor::block_on;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, Shared};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::Connection;
use super::file::FileIdentity;
use crate::journal::{Commit, commit_together};
use crate::{Error, Result};

/// A connection that opens on first use, and again after it was closed.
pub(super) struct LazyConnection {
    file: Option<FileIdentity>,
    connection: Option<Connection>,
}

impl LazyConnection {
    pub fn connection(&mut self) -> Result<&mut Connection> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(self.file.as_ref())?,
        };
        Ok(self.connection.insert(connection))
    }

    pub fn close(&mut self) -> Result<()> {
        match self.connection.take() {
            Some(connection) => connection.close(),
            None => Ok(()),
        }
    }
}

enum Job {
    Commit(Box<Commit>, Reply<()>),
    Call(Box<dyn FnOnce(&mut LazyConnection) + Send>),
    /// Has the thread finish a direct commit, as it does before any job.
    FinishDirect,
}

/// What the thread shares with those who give it work.
struct State {
    lazy: Mutex<LazyConnection>,
    /// The newest direct commit. It has the connection until it ends.
    direct: Mutex<Option<Shared<BoxFuture<'static, Result<()>>>>>,
    /// The jobs and the direct commits that have no result yet.
    unfinished: AtomicUsize,
}

/// The caller's hold on a direct commit.
struct DirectCommit {
    result: Shared<BoxFuture<'static, Result<()>>>,
    /// `None` once the commit has ended.
    jobs: Option<Sender<Job>>,
}

impl Future for DirectCommit {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let polled = self.result.poll_unpin(cx);
        if polled.is_ready() {
            self.jobs = None;
        }
        polled
    }
}

impl Drop for DirectCommit {
    fn drop(&mut self) {
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(Job::FinishDirect);
        }
    }
}

/// Where a job's result goes. The job counts as unfinished until then.
struct Reply<T> {
    sender: oneshot::Sender<Result<T>>,
    state: Arc<State>,
}

impl<T> Reply<T> {
    fn send(self, result: Result<T>) {
        self.state.unfinished.fetch_sub(1, Ordering::SeqCst);
        // The caller is free to stop waiting.
        let _ = self.sender.send(result);
    }
}

pub(super) struct Worker {
    jobs: Sender<Job>,
    state: Arc<State>,
}

impl Worker {
    pub fn start(name: &str, file: Option<FileIdentity>) -> Self {
        let (jobs, queue) = channel();
        let state = Arc::new(State {
            lazy: Mutex::new(LazyConnection { file, connection: None }),
            direct: Mutex::default(),
            unfinished: AtomicUsize::new(0),
        });
        let served = Arc::clone(&state);
        // Without a thread the queue is dropped, and every job reports that.
        let _ = thread::Builder::new().name(name.into()).spawn(move || serve(&queue, &served));
        Self { jobs, state }
    }

    pub fn is_idle(&self) -> bool {
        self.state.unfinished.load(Ordering::SeqCst) == 0
    }

    /// Queues `work` at once.
    pub fn call<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut LazyConnection) -> Result<T> + Send + 'static,
    {
        received(self.queue(|reply| Job::Call(Box::new(move |lazy| reply.send(work(lazy))))))
    }

    /// Gives `commit` its place in the order at once. It shares a transaction with the commits that
    /// wait beside it.
    pub fn commit(&self, commit: Commit) -> impl Future<Output = Result<()>> + use<> {
        // Held until the commit is in it, so that the thread cannot start a later job first.
        let mut direct = self.state.direct.lock();
        let lent = if commit.is_small() { self.take_idle_connection() } else { None };
        let Some(mut connection) = lent else {
            let reply = self.queue(|reply| Job::Commit(Box::new(commit), reply));
            return Either::Left(received(reply));
        };

        self.state.unfinished.fetch_add(1, Ordering::SeqCst);
        let state = Arc::clone(&self.state);
        let write = async move {
            let result = commit.write_alone(&mut connection).await;
            state.lazy.lock().connection = Some(connection);
            state.unfinished.fetch_sub(1, Ordering::SeqCst);
            result
        };
        let result = write.boxed().shared();
        *direct = Some(result.clone());
        Either::Right(DirectCommit { result, jobs: Some(self.jobs.clone()) })
    }

    fn take_idle_connection(&self) -> Option<Connection> {
        if !self.is_idle() {
            return None;
        }
        self.state.lazy.try_lock()?.connection.take()
    }

    fn queue<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> oneshot::Receiver<Result<T>> {
        let (sender, receiver) = oneshot::channel();
        self.state.unfinished.fetch_add(1, Ordering::SeqCst);
        let _ = self.jobs.send(job(Reply { sender, state: Arc::clone(&self.state) }));
        receiver
    }
}

async fn received<T>(receiver: oneshot::Receiver<Result<T>>) -> Result<T> {
    receiver.await.unwrap_or_else(|_| {
        let cause = "its thread could not start, or has stopped".into();
        Err(Error::Storage { path: "the database".into(), cause })
    })
}

fn serve(queue: &Receiver<Job>, state: &State) {
    while let Ok(first) = queue.recv() {
        let mut jobs = vec![first];
        jobs.extend(queue.try_iter());
        let mut lazy = finish_direct(state);
        let mut group = Vec::new();
        for job in jobs {
            match job {
                Job::Commit(commit, reply) => group.push((*commit, reply)),
                Job::Call(call) => {
                    commit_group(&mut lazy, &mut group);
                    call(&mut lazy);
                }
                Job::FinishDirect => {}
            }
        }
        commit_group(&mut lazy, &mut group);
    }
    // Nobody is left to tell, and every commit is already on disk.
    let _ = finish_direct(state).close();
}

/// Gets the connection back from a direct commit, if one has it.
fn finish_direct(state: &State) -> MutexGuard<'_, LazyConnection> {
    let direct = state.direct.lock().take();
    if let Some(commit) = direct {
        // Its caller has the result too.
        let _ = block_on(commit);
    }
    state.lazy.lock()
}

fn commit_group(lazy: &mut LazyConnection, group: &mut Vec<(Commit, Reply<()>)>) {
    let (commits, replies): (Vec<_>, Vec<_>) = group.drain(..).unzip();
    let results = commit_together(commits, |write| lazy.connection()?.transaction(write));
    for (reply, result) in replies.into_iter().zip(results) {
        reply.send(result);
    }
}
