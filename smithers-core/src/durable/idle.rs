//! Waits that only something else can end: showing those for registered tasks, and noticing one
//! on signals that would keep a failed run alive for ever.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use smithers_db::{Seq, Waiting};

use super::Session;
use crate::Halt;
use crate::engine::Step;
use crate::schedule::Node;

/// Most registered tasks end at once, and a wait for each would fill the log.
const TASK_WAIT_DELAY: Duration = Duration::from_secs(1);

/// How many of the tasks that are waited for are named.
const NAMED_TASKS: usize = 3;

#[derive(Default)]
pub(super) struct Idlers(HashMap<Seq, Idle>);

struct Idle {
    node: Arc<Node>,
    waker: Option<Waker>,
    stranded: bool,
}

/// Says that a step's attempt does nothing but wait for a signal.
pub(crate) struct Idler<'n>(&'n Arc<Node>);

impl<'n> Idler<'n> {
    pub fn new(node: &'n Arc<Node>) -> Self {
        let idle = Idle { node: Arc::clone(node), waker: None, stranded: false };
        node.session.books().idlers.0.insert(node.id, idle);
        Self(node)
    }

    /// Whether to give up. If not, `waker` is woken when that changes.
    pub fn is_stranded(&self, waker: &Waker) -> bool {
        let mut books = self.0.session.books();
        books.idlers.0.get_mut(&self.0.id).is_some_and(|idle| {
            idle.waker = Some(waker.clone());
            idle.stranded
        })
    }
}

impl Drop for Idler<'_> {
    fn drop(&mut self) {
        self.0.session.books().idlers.0.remove(&self.0.id);
    }
}

impl Session {
    /// Called when the run is at rest. If only idlers are left, it strands those below a list
    /// that would end but for them.
    pub(super) fn strand_idlers(&self) {
        let books = &mut *self.books();
        let only_idlers =
            books.idlers.0.len() == books.tasks.len() && !books.mailbox.is_listening();
        if books.idlers.0.is_empty() || !only_idlers || self.run.callbacks.try_lock().is_err() {
            return;
        }
        for idle in books.idlers.0.values_mut() {
            idle.stranded = idle.node.lineage().any(|above| above.state().winding_down);
            idle.waker.take_if(|_| idle.stranded).into_iter().for_each(Waker::wake);
        }
    }
}

impl Node {
    /// Shows, for as long as it is polled, that registered tasks are all that holds this node open.
    /// It returns only if the run is interrupted.
    pub async fn show_wait_for_tasks(self: &Arc<Self>) -> Halt {
        let mut tasks = Vec::new();
        while tasks.is_empty() {
            tokio::time::sleep(TASK_WAIT_DELAY).await;
            tasks = self.session.tasks_holding(self);
        }
        let waiting = Waiting { reason: describe_tasks(&tasks), until: None, question: None };
        let wait = Step { node: Arc::clone(self) }.wait("registered tasks", waiting);
        match wait.elapse().await {
            Ok(()) => std::future::pending().await,
            Err(halt) => halt,
        }
    }
}

fn describe_tasks(tasks: &[String]) -> String {
    let mut names = tasks[..tasks.len().min(NAMED_TASKS)].join(", ");
    if tasks.len() > NAMED_TASKS {
        names += ", …";
    }
    match tasks.len() {
        1 => format!("waiting for a registered task to be ended: {names}"),
        count => format!("waiting for {count} registered tasks to be ended: {names}"),
    }
}
