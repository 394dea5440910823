//! How the scheduler looks into a region's future without letting it start.
//!
//! What a condition binds lives inside the future that evaluated it. So that future is polled as
//! far as its gate, where it says what it has found and waits to be let through, or dropped.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use serde_json::Value;

use super::{ArmShape, List, Order};

#[derive(Clone, Default)]
pub struct Gate(Arc<Mutex<Signs>>);

#[derive(Default)]
pub(crate) struct Signs {
    /// The arms of an `if` or a `match`.
    pub arms: &'static [ArmShape],
    /// The arm to take without reading the condition.
    pub forced: Option<usize>,
    /// The arm, or the region, that has work.
    pub found: Option<usize>,
    /// What a list gives if it is never let through.
    pub idle_value: Value,
    pub open: bool,
}

impl Gate {
    pub fn forced(&self) -> Option<usize> {
        self.signs().forced
    }

    /// Waits until the scheduler starts this arm.
    pub async fn enter(self, arm: usize) -> List {
        self.signs().found = Some(arm);
        pause().await;
        let body = self.signs().arms[arm].body;
        List::new(Order::Reactive).of(body)
    }

    pub(crate) fn signs(&self) -> parking_lot::MutexGuard<'_, Signs> {
        self.0.lock()
    }
}

/// Returns to whoever is polling, once. They poll again when they choose: nothing wakes them.
pub(crate) fn pause() -> impl Future<Output = ()> {
    let mut paused = false;
    poll_fn(
        move |_| if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending },
    )
}
