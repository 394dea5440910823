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
use super::file::Pinned;
use crate::journal::{Commit, commit_together};
use crate::{Error, Result};

/// A connection that opens on first use, and again after it was closed.
pub(super) struct Link {
    file: Option<Pinned>,
    connection: Option<Connection>,
}

impl Link {
    pub fn connection(&mut self) -> Result<&mut Connection> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(self.file.as_ref())?,
        };
        Ok(self.connection.insert(connection))
    }

    pub fn close(&mut self) -> Result<()> {
        self.connection.take().map_or(Ok(()), Connection::close)
    }
}

enum Job {
    Commit(Box<Commit>, Reply<()>),
    Call(Box<dyn FnOnce(&mut Link) + Send>),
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
    pub fn start(name: &str, file: Option<Pinned>) -> Self {
        let (jobs, queue) = channel();
        let link = Link { file, connection: None };
        // Without a thread the queue is dropped, and every job reports that.
        let _ = thread::Builder::new().name(name.into()).spawn(move || serve(&queue, link));
        Self { jobs, unfinished: Arc::default() }
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished.load(Ordering::SeqCst) == 0
    }

    /// Queues `work` at once.
    pub fn call<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Link) -> Result<T> + Send + 'static,
    {
        received(self.queue(|reply| Job::Call(Box::new(move |link| reply.send(work(link))))))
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

fn serve(queue: &Receiver<Job>, mut link: Link) {
    while let Ok(first) = queue.recv() {
        let mut group = Vec::new();
        for job in [first].into_iter().chain(queue.try_iter().collect::<Vec<_>>()) {
            match job {
                Job::Commit(commit, reply) => group.push((*commit, reply)),
                Job::Call(call) => {
                    commit_group(&mut link, &mut group);
                    call(&mut link);
                }
            }
        }
        commit_group(&mut link, &mut group);
    }
    // Nobody is left to tell, and every commit is already on disk.
    let _ = link.close();
}

fn commit_group(link: &mut Link, group: &mut Vec<(Commit, Reply<()>)>) {
    let (commits, replies): (Vec<_>, Vec<_>) = group.drain(..).unzip();
    let results = commit_together(commits, |write| link.connection()?.transaction(write));
    for (reply, result) in replies.into_iter().zip(results) {
        reply.send(result);
    }
}
