//! Noticing a wait on signals that would keep a failed run alive for ever.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Waker;

use smithers_db::Seq;

use super::Session;
use crate::schedule::Node;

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
