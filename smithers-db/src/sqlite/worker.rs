//! A thread that owns a connection and serves jobs in order.
//!
//! Nothing can cancel a job that was queued, so a dropped future never leaves half a transaction,
//! and no runtime has to outlive the work.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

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
}

/// Where a job's result goes. The job counts as unfinished until then.
struct Reply<T> {
    sender: oneshot::Sender<Result<T>>,
    unfinished: Arc<AtomicUsize>,
}

impl<T> Reply<T> {
    fn send(self, result: Result<T>) {
        self.unfinished.fetch_sub(1, Ordering::SeqCst);
        // The caller is free to stop waiting.
        let _ = self.sender.send(result);
    }
}

pub(super) struct Worker {
    jobs: Sender<Job>,
    unfinished: Arc<AtomicUsize>,
}

impl Worker {
    pub fn start(name: &str, file: Option<FileIdentity>) -> Self {
        let (jobs, queue) = channel();
        let lazy = LazyConnection { file, connection: None };
        // Without a thread the queue is dropped, and every job reports that.
        let _ = thread::Builder::new().name(name.into()).spawn(move || serve(&queue, lazy));
        Self { jobs, unfinished: Arc::default() }
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished.load(Ordering::SeqCst) == 0
    }

    /// Queues `work` at once.
    pub fn call<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut LazyConnection) -> Result<T> + Send + 'static,
    {
        received(self.queue(|reply| Job::Call(Box::new(move |lazy| reply.send(work(lazy))))))
    }

    /// Queues `commit` at once. It shares a transaction with the commits that wait beside it.
    pub fn commit(&self, commit: Commit) -> impl Future<Output = Result<()>> + use<> {
        received(self.queue(|reply| Job::Commit(Box::new(commit), reply)))
    }

    fn queue<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> oneshot::Receiver<Result<T>> {
        let (sender, receiver) = oneshot::channel();
        self.unfinished.fetch_add(1, Ordering::SeqCst);
        let _ = self.jobs.send(job(Reply { sender, unfinished: Arc::clone(&self.unfinished) }));
        receiver
    }
}

async fn received<T>(receiver: oneshot::Receiver<Result<T>>) -> Result<T> {
    receiver.await.unwrap_or_else(|_| {
        let cause = "its thread could not start, or has stopped".into();
        Err(Error::Storage { path: "the database".into(), cause })
    })
}

fn serve(queue: &Receiver<Job>, mut lazy: LazyConnection) {
    while let Ok(first) = queue.recv() {
        let mut group = Vec::new();
        let mut jobs = vec![first];
        jobs.extend(queue.try_iter());
        for job in jobs {
            match job {
                Job::Commit(commit, reply) => group.push((*commit, reply)),
                Job::Call(call) => {
                    commit_group(&mut lazy, &mut group);
                    call(&mut lazy);
                }
            }
        }
        commit_group(&mut lazy, &mut group);
    }
    // Nobody is left to tell, and every commit is already on disk.
    let _ = lazy.close();
}

fn commit_group(lazy: &mut LazyConnection, group: &mut Vec<(Commit, Reply<()>)>) {
    let (commits, replies): (Vec<_>, Vec<_>) = group.drain(..).unzip();
    let results = commit_together(commits, |write| lazy.connection()?.transaction(write));
    for (reply, result) in replies.into_iter().zip(results) {
        reply.send(result);
    }
}
