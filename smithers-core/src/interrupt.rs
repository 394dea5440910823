//! The one switch that stops a run's work early.

use std::pin::pin;
use std::sync::{Arc, OnceLock};

use futures_util::future::{Either, select};
use smithers_secrets::Redactor;
use tokio::sync::Notify;

use crate::failure::Halt;
use crate::secrets::Redact;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Interruption {
    #[error("{0}")]
    Stop(String),
    #[error("{0}")]
    Budget(String),
    #[error("received signal {0}")]
    Signal(u8),
    #[error("cancelled by an operator")]
    Cancelled,
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Fault(String),
}

impl Redact for Interruption {
    fn redact(&mut self, redactor: &Redactor) {
        match self {
            Self::Stop(text) | Self::Budget(text) | Self::Refused(text) | Self::Fault(text) => {
                redactor.redact(text);
            }
            Self::Signal(_) | Self::Cancelled => {}
        }
    }
}

/// Stops a run from outside. Agents and commands are given time to end.
///
/// Get one from [`Runner::interrupter`](crate::Runner::interrupter).
#[derive(Clone, Default)]
pub struct Interrupter(Arc<Switch>);

#[derive(Default)]
struct Switch {
    reason: OnceLock<Interruption>,
    thrown: Notify,
}

impl Interrupter {
    /// Ends the run as `interrupted` by the signal with this number. It can be resumed.
    pub fn interrupt(&self, signal: u8) {
        self.raise(Interruption::Signal(signal));
    }

    /// Ends the run as `cancelled`.
    pub fn cancel(&self) {
        self.raise(Interruption::Cancelled);
    }

    /// The first reason stands.
    pub(crate) fn raise(&self, reason: Interruption) -> Halt {
        if self.0.reason.set(reason).is_ok() {
            self.0.thrown.notify_waiters();
        }
        Halt::Interrupted
    }

    pub(crate) fn reason(&self) -> Option<&Interruption> {
        self.0.reason.get()
    }

    pub(crate) fn check(&self) -> Result<(), Halt> {
        self.reason().map_or(Ok(()), |_| Err(Halt::Interrupted))
    }

    /// Resolves once the run is being stopped, for whatever reason.
    pub async fn raised(&self) {
        let thrown = self.0.thrown.notified();
        if self.reason().is_none() {
            thrown.await;
        }
    }

    /// Drops `work` if it is waiting when the run is interrupted.
    pub(crate) async fn or<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        match select(pin!(work), pin!(self.raised())).await {
            Either::Left((done, _)) => Ok(done),
            Either::Right(_) => Err(Halt::Interrupted),
        }
    }
}
