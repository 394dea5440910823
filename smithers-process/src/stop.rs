//! The request to end early.

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;

/// Asks a running process or agent to end gracefully. Clones share one request, which cannot be
/// taken back.
///
/// Keep awaiting the run afterwards: it returns once everything is gone. Dropping it ends the
/// processes just as surely, without the wait.
#[derive(Clone, Default)]
pub struct Stop {
    requested: watch::Sender<bool>,
    /// A wider request that implies this one, such as that to stop the whole run.
    parent: Option<Arc<WaitForParent>>,
}

type WaitForParent = dyn Fn() -> BoxFuture<'static, ()> + Send + Sync;

impl Stop {
    /// One that also counts as requested once the futures that `parent` gives are ready.
    #[doc(hidden)]
    pub fn with_parent(
        parent: impl Fn() -> BoxFuture<'static, ()> + Send + Sync + 'static,
    ) -> Self {
        Self { parent: Some(Arc::new(parent)), ..Self::default() }
    }

    /// Makes the request.
    pub fn request(&self) {
        self.requested.send_replace(true);
    }

    /// Whether the request was made.
    pub fn is_requested(&self) -> bool {
        *self.requested.borrow()
            || self.parent.as_ref().is_some_and(|parent| parent().now_or_never().is_some())
    }

    /// Waits for the request.
    pub async fn requested(&self) {
        let mut requests = self.requested.subscribe();
        // Cannot fail, as `self` holds the sender.
        let asked = requests.wait_for(|&requested| requested).map(drop);
        match &self.parent {
            Some(parent) => tokio::select! { () = asked => {}, () = parent() => {} },
            None => asked.await,
        }
    }
}

impl fmt::Debug for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stop").field(&self.is_requested()).finish()
    }
}
