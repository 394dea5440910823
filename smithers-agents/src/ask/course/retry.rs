//! When a failure that usually passes is tried again, and when it is given up.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::FailureKind;
use crate::limits::{BACKOFF, BACKOFF_FACTOR, MAX_BACKOFF, MAX_OUTAGE, MAX_PAID_FAILURES, RETRIES};

#[derive(Clone, Copy)]
pub(crate) struct RetryPolicy {
    /// The user's own count. Without one, an outage is waited out.
    pub retries: Option<u32>,
    pub first_wait: Duration,
    pub longest_wait: Duration,
    /// From 0 to 1.
    pub jitter: f64,
}

impl RetryPolicy {
    pub fn wait_after(&self, earlier_waits: u32) -> Duration {
        let full = self.first_wait.saturating_mul(BACKOFF_FACTOR.saturating_pow(earlier_waits));
        full.min(self.longest_wait).mul_f64(1.0 - self.jitter / 2.0)
    }
}

/// An attempt that has just ended without a reply.
#[derive(Clone, Copy)]
pub(super) struct FailedAttempt {
    pub kind: FailureKind,
    /// Whether a model call went through.
    pub has_worked: bool,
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
    /// Counts a failure, and gives the wait before the next attempt. `None` if it is time to give up.
    pub fn on_failure(&mut self, attempt: FailedAttempt, policy: RetryPolicy) -> Option<Duration> {
        if attempt.has_worked {
            self.end();
            self.paid_failures += 1;
        } else {
            self.lasted = self.lasted.saturating_add(attempt.duration);
        }
        if self.lasted >= MAX_OUTAGE || self.paid_failures >= MAX_PAID_FAILURES {
            return None;
        }
        let wait = policy.wait_after(self.failures);
        // Shorter waits than the usual ones must not make for countless attempts.
        let usual = RetryPolicy { first_wait: BACKOFF, longest_wait: MAX_BACKOFF, ..policy };
        self.lasted += wait.max(usual.wait_after(self.failures));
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
