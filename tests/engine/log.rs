//! An ordered log of what ran, and a step that writes to it.

use std::sync::Arc;

use parking_lot::Mutex;
use smithers::prelude::*;
use tokio::sync::Semaphore;

/// `Copy`, so that a workflow can take it and the test still has it.
#[derive(Clone, Copy)]
pub struct Log(&'static Mutex<Vec<String>>);

impl Log {
    pub fn new() -> Self {
        Self(Box::leak(Box::default()))
    }

    pub fn push(self, entry: impl ToString) {
        self.0.lock().push(entry.to_string());
    }

    /// The entries since the last call, with a comma between them.
    pub fn take(self) -> String {
        std::mem::take(&mut *self.0.lock()).join(", ")
    }
}

/// Logs its text and gives it back, as an agent would answer a prompt.
#[component]
pub fn Say(
    log: Log,
    /// Keeps it running until this is open.
    after: Option<Latch>,
    on_finished: Option<Callback<String>>,
    children: String,
) -> Workflow<String> {
    workflow! {
        <Task
            run={async || {
                log.push(&children);
                if let Some(latch) = &after {
                    latch.opened().await;
                    log.push(format!("{children} ends"));
                }
                Ok(children.clone())
            }}
            maybe_on_finished={on_finished}
        />
    }
}

/// Lets a test decide when a step ends, with no timer.
#[derive(Clone)]
pub struct Latch(Arc<Semaphore>);

impl Latch {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    pub fn open(&self) {
        self.0.close();
    }

    pub fn is_open(&self) -> bool {
        self.0.is_closed()
    }

    pub async fn opened(&self) {
        self.0.acquire().await.unwrap_err();
    }
}
