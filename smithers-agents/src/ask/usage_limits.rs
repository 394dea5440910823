//! The usage limits that a run has met, which all its steps wait for.
//!
//! They are not stored. By a resume the user may have logged in as someone else or bought more, and
//! a call that is refused costs nothing, so each process finds out for itself.

use std::collections::HashMap;

use parking_lot::Mutex;
use smithers_db::Millis;

/// When each limit ends.
#[derive(Default)]
pub(super) struct UsageLimits(Mutex<HashMap<Scope, Millis>>);

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Scope {
    Account(String),
    /// One model of an account, as a step names it. `None` is the vendor's default.
    Model {
        account: String,
        model: Option<String>,
    },
}

impl UsageLimits {
    pub fn end_of(&self, scope: &Scope) -> Option<Millis> {
        self.0.lock().get(scope).copied()
    }

    pub fn add(&self, scope: Scope, until: Millis) {
        let mut limits = self.0.lock();
        let end = limits.entry(scope).or_insert(until);
        *end = until.max(*end);
    }
}
