//! Noticing a wait on signals that would keep a failed run alive for ever.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;
use smithers_db::Seq;

use super::node::Node;
use super::run::Run;

/// The steps that do nothing but wait for a signal, by their nodes' ids.
#[derive(Default)]
pub(crate) struct SignalWaits(Mutex<HashMap<Seq, Waiter>>);

struct Waiter {
    node: Arc<Node>,
    waker: Option<Waker>,
    is_deadlocked: bool,
}

/// Says, for as long as it lives, that a step's attempt does nothing but wait for a signal.
pub(crate) struct SignalWait<'n>(&'n Arc<Node>);

impl<'n> SignalWait<'n> {
    pub fn new(node: &'n Arc<Node>) -> Self {
        let waiter = Waiter { node: Arc::clone(node), waker: None, is_deadlocked: false };
        node.run.signal_waits.0.lock().insert(node.id, waiter);
        Self(node)
    }

    /// Whether to give up. If not, `waker` is woken when that changes.
    pub fn is_deadlocked(&self, waker: &Waker) -> bool {
        let mut waiters = self.0.run.signal_waits.0.lock();
        let Some(waiter) = waiters.get_mut(&self.0.id) else { return false };
        waiter.waker = Some(waker.clone());
        waiter.is_deadlocked
    }
}

impl Drop for SignalWait<'_> {
    fn drop(&mut self) {
        self.0.run.signal_waits.0.lock().remove(&self.0.id);
    }
}

impl SignalWaits {
    /// Called when `run` is at rest. If nothing is left that could write a signal, this fails the
    /// waits that keep a list from ending after one of its children has failed or broken out.
    pub fn fail_deadlocked(&self, run: &Run) {
        let mut waiters = self.0.lock();
        if waiters.is_empty() {
            return;
        }
        let others_may_write = waiters.len() != run.session.tasks.running_count()
            || run.session.inbox.is_listening()
            || run.callback_turn.try_lock().is_err();
        if others_may_write {
            return;
        }
        for waiter in waiters.values_mut() {
            waiter.is_deadlocked = waiter.node.lineage().any(|above| above.is_winding_down());
            if waiter.is_deadlocked
                && let Some(waker) = waiter.waker.take()
            {
                waker.wake();
            }
        }
    }
}
