//! Every fact that agents and commands store. Their names and the JSON of their types are part of
//! the database's format.

use std::collections::BTreeMap;

use smithers_core::engine::Fact;

use crate::ask::{ConversationRef, RetryState};

// Facts of the execution.

/// Whether its answers have come from a script.
pub const WAS_SCRIPTED: Fact<bool> = Fact::new("scripted");

/// How often each turn of the script has been played.
pub const SCRIPT_USES: Fact<BTreeMap<usize, usize>> = Fact::new("script uses");

/// The dearest rate that each vendor's model has reported, as a multiple of the ceiling price.
pub const RATES: Fact<BTreeMap<String, f64>> = Fact::new("rates").in_place();

/// A vendor's side of a named conversation, and the execution that it belongs to.
pub fn conversation(
    owner: i64,
    vendor: &str,
    name: &str,
) -> Fact<(String, Option<ConversationRef>)> {
    Fact::named(format!("conversation {owner} {vendor} {name}")).in_place()
}

// Facts of an agent step.

/// Its attempts so far. The name holds the execution so that a fork starts afresh, since the
/// original's conversation has moved on.
pub fn retry_state(execution: &str) -> Fact<RetryState> {
    Fact::named(format!("course in {execution}")).in_place()
}

/// How many waits it has begun.
pub const WAITS: Fact<u32> = Fact::new("waits");

// Facts of a command.

/// How many of its attempts have ended.
pub const ENDED_ATTEMPTS: Fact<u32> = Fact::new("attempts");
