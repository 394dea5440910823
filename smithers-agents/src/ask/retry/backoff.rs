//! How long to wait before a retry, and how long to wait out an outage.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::limits::{BACKOFF, BACKOFF_FACTOR, MAX_BACKOFF, MAX_OUTAGE, MAX_PAID_FAILURES, RETRIES};

/// Waits that grow with each failure.
#[derive(Clone, Copy)]
pub(crate) struct Backoff {
    pub first_wait: Duration,
    pub longest_wait: Duration,
    /// From 0, which leaves a wait as it is, to 1, which halves it.
    pub jitter: f64,
}

impl Backoff {
    pub fn wait_after(&self, earlier_waits: u32) -> Duration {
        let full = self.first_wait.saturating_mul(BACKOFF_FACTOR.saturating_pow(earlier_waits));
        full.min(self.longest_wait).mul_f64(1.0 - self.jitter / 2.0)
    }
}

/// An attempt that has just ended without a reply.
#[derive(Clone, Copy)]
pub(super) struct FailedAttempt {
    /// Whether a model call went through.
    pub has_worked: bool,
    /// Whether it began a conversation, and did not continue one.
    pub was_new: bool,
    pub duration: Duration,
}

/// One agent's connection and server errors in one step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outage {
    /// The failures since a model call last went through.
    failures: u32,
    /// How long those and their waits took. Time between processes is not part of it.
    lasted: Duration,
    /// The failures that had spent something.
    paid_failures: u32,
}

impl Outage {
    /// Counts a failure, and gives the wait before the next attempt. `None` means give up.
    pub fn on_failure(&mut self, attempt: FailedAttempt, backoff: Backoff) -> Option<Duration> {
        if attempt.has_worked {
            self.end();
            self.paid_failures += 1;
        } else {
            self.lasted = self.lasted.saturating_add(attempt.duration);
        }
        if self.lasted >= MAX_OUTAGE || self.paid_failures >= MAX_PAID_FAILURES {
            return None;
        }
        let wait = backoff.wait_after(self.failures);
        // A short wait counts as a default one, or it would take countless attempts to give up.
        let default = Backoff { first_wait: BACKOFF, longest_wait: MAX_BACKOFF, ..backoff };
        self.lasted += wait.max(default.wait_after(self.failures));
        self.failures += 1;
        Some(wait)
    }

    /// A model call has gone through.
    pub fn end(&mut self) {
        self.failures = 0;
        self.lasted = Duration::ZERO;
    }

    /// Whether it has gone on for so long that another agent should be tried meanwhile.
    pub fn is_lasting(&self) -> bool {
        self.failures > RETRIES
    }
}
