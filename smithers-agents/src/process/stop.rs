//! The request to end early.

use tokio::sync::watch;

/// Asks a running process or agent to end gracefully. Clones share one request, which cannot be taken back.
///
/// Keep awaiting the run afterwards: it returns once everything is gone. Dropping it ends the processes just as surely,
/// without the wait.
#[derive(Clone, Debug, Default)]
pub struct Stop(watch::Sender<bool>);

impl Stop {
    /// Makes the request.
    pub fn request(&self) {
        self.0.send_replace(true);
    }

    /// Whether the request was made.
    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    /// Waits for the request.
    pub async fn requested(&self) {
        // Cannot fail, as `self` is a sender.
        let _ = self.0.subscribe().wait_for(|&requested| requested).await;
    }
}
