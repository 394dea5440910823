//! The request to end early.

use std::fmt;

use futures_util::FutureExt;
use smithers_core::Interrupter;
use tokio::sync::watch;

/// Asks a running process or agent to end gracefully. Clones share one request, which cannot be taken back.
///
/// Keep awaiting the run afterwards: it returns once everything is gone. Dropping it ends the processes just as surely,
/// without the wait.
#[derive(Clone, Default)]
pub struct Stop {
    requested: watch::Sender<bool>,
    run: Option<Interrupter>,
}

impl Stop {
    /// One that also counts as requested once `run` is being stopped.
    pub(crate) fn with(run: Interrupter) -> Self {
        Self { run: Some(run), ..Self::default() }
    }

    /// Makes the request.
    pub fn request(&self) {
        self.requested.send_replace(true);
    }

    /// Whether the request was made.
    pub fn is_requested(&self) -> bool {
        *self.requested.borrow()
            || self.run.as_ref().is_some_and(|run| run.raised().now_or_never().is_some())
    }

    /// Waits for the request.
    pub async fn requested(&self) {
        let mut requests = self.requested.subscribe();
        // Cannot fail, as `self` holds the sender.
        let asked = requests.wait_for(|&requested| requested).map(drop);
        match &self.run {
            Some(run) => tokio::select! { () = asked => {}, () = run.raised() => {} },
            None => asked.await,
        }
    }
}

impl fmt::Debug for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stop").field(&self.is_requested()).finish()
    }
}
