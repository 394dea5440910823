//! A set of futures that are polled only when woken, and for the first time as they are added.
//!
//! That first poll is what makes a later sibling see what an earlier one did at once, in every
//! process alike. `FuturesUnordered` would put it off.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Halt, Running};

/// Notes which of many futures were woken, and passes the wake on.
#[derive(Clone, Default)]
pub(super) struct Woken(Arc<Queue>);

#[derive(Default)]
struct Queue {
    indices: Mutex<Vec<usize>>,
    parent: AtomicWaker,
}

struct Indexed(usize, Arc<Queue>);

impl Wake for Queue {
    fn wake(self: Arc<Self>) {
        self.parent.wake();
    }
}

impl Wake for Indexed {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.1.indices.lock().push(self.0);
        self.1.parent.wake();
    }
}

impl Woken {
    pub fn register(&self, parent: &Waker) {
        self.0.parent.register(parent);
    }

    /// Wakes whoever registered last, and no future in particular.
    pub fn parent_waker(&self) -> Waker {
        Arc::clone(&self.0).into()
    }

    pub fn waker(&self, index: usize) -> Waker {
        Arc::new(Indexed(index, Arc::clone(&self.0))).into()
    }

    pub fn take(&self) -> Vec<usize> {
        std::mem::take(&mut *self.0.indices.lock())
    }
}

pub(super) type Ended<Tag> = (Tag, Result<Value, Halt>);

pub(super) struct RunningSet<'a, Tag> {
    slots: Vec<(Waker, Option<(Tag, Running<'a>)>)>,
    free: Vec<usize>,
    /// Woken, but left for a later poll.
    due: std::vec::IntoIter<usize>,
    pub woken: Woken,
}

impl<'a, Tag> RunningSet<'a, Tag> {
    pub fn new() -> Self {
        let (slots, free, due, woken) = Default::default();
        Self { slots, free, due, woken }
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    pub fn start(&mut self, tag: Tag, future: Running<'a>) -> Option<Ended<Tag>> {
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push((self.woken.waker(self.slots.len()), None));
            self.slots.len() - 1
        });
        self.slots[index].1 = Some((tag, future));
        self.poll(index)
    }

    /// Polls the futures that have been woken, and gives those that ended.
    pub fn poll_woken(&mut self, cx: &Context<'_>) -> Vec<Ended<Tag>> {
        self.woken.register(cx.waker());
        let left_over = self.due.len() > 0;
        if !left_over {
            self.due = self.woken.take().into_iter();
        }
        let mut ended = Vec::new();
        // Once tokio's budget is spent, each poll would only ask to be polled again.
        while tokio::task::coop::has_budget_remaining()
            && let Some(index) = self.due.next()
        {
            ended.extend(self.poll(index));
        }
        if left_over || self.due.len() > 0 {
            cx.waker().wake_by_ref();
        }
        ended
    }

    fn poll(&mut self, index: usize) -> Option<Ended<Tag>> {
        let (waker, slot) = &mut self.slots[index];
        let Poll::Ready(result) = slot.as_mut()?.1.as_mut().poll(&mut Context::from_waker(waker))
        else {
            return None;
        };
        self.free.push(index);
        Some((slot.take()?.0, result))
    }
}
