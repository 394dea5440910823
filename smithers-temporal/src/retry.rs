//! Trying again, with a notice, while a server or a git remote does not answer.

use std::time::Duration;

use anyhow::Result;
use smithers_agents::process::Stop;
use temporalio_client::tonic::{Code, Status};
use tokio::time::{Instant, sleep};

use crate::limits::{MAX_RETRY_WAIT, RETRY_WAIT};

#[derive(Clone, Copy)]
pub(crate) struct RetryPolicy<'a> {
    /// How long to keep trying.
    pub limit: Duration,
    /// Ends the waiting. There is always one try.
    pub stop: &'a Stop,
    /// Tells the user of the first failure.
    pub notify: &'a (dyn Fn(String) + Sync),
}

impl RetryPolicy<'_> {
    pub fn at_most(self, limit: Duration) -> Self {
        Self { limit: self.limit.min(limit), ..self }
    }

    pub async fn retry<T, F>(self, mut work: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let began = Instant::now();
        let mut wait = RETRY_WAIT;
        loop {
            let error = match work().await {
                Err(error) if is_transient(&error) && began.elapsed() < self.limit => error,
                result => return result,
            };
            if wait == RETRY_WAIT && !self.stop.is_requested() {
                (self.notify)(match self.limit {
                    Duration::MAX => format!("{error}; trying again until it answers"),
                    limit => format!("{error}; trying again for up to {limit:?}"),
                });
            }
            tokio::select! {
                () = sleep(wait) => wait = (wait * 2).min(MAX_RETRY_WAIT),
                () = self.stop.requested() => return Err(error),
            }
        }
    }
}

/// Whether another try may work. Only the server says why it failed, so for git this is always so.
fn is_transient(error: &anyhow::Error) -> bool {
    use Code::*;
    !matches!(
        error.downcast_ref::<Status>().map(Status::code),
        Some(InvalidArgument | NotFound | PermissionDenied | Unauthenticated | Unimplemented)
    )
}
