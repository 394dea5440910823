//! What the end of a run tells of earlier processes too: caught failures, why loops ended, and
//! standing notices.

use std::collections::BTreeSet;

use smithers_db::Seq;
use smithers_db::engine::CAUGHT_FAILURES;

use super::fact::FactWrite;
use super::facts;
use super::session::Session;
use super::stored::LoopEnd;
use crate::failure::Halt;

/// Records that the `<Try>` with this id has caught this many failures.
pub fn count_caught(session: &Session, node: Seq, count: u64) {
    let row = session.queue.tick();
    let write = FactWrite { row, name: CAUGHT_FAILURES.into(), json: count.to_string() };
    session.save_fact(node, write, true);
    session.update_totals(|totals| totals.caught += count);
}

/// Records why the loop with this id ended. `None` takes that back, for a loop that goes on.
pub fn set_loop_end(session: &Session, node: Seq, end: Option<LoopEnd>) {
    let fact = facts::loop_end(session.execution().since, Some(node));
    if end.is_some() || session.has_fact(&fact) {
        session.remember(fact, &end);
    }
}

/// In the order in which the loops began.
pub fn loop_ends(session: &Session) -> Result<Vec<LoopEnd>, Halt> {
    let mut loops = session.family(&facts::loop_end(session.execution().since, None));
    // The names differ only in the nodes' ids, and a shorter number is a smaller one.
    loops.sort_by(|a, b| (a.name().len(), a.name()).cmp(&(b.name().len(), b.name())));
    let mut ends = Vec::new();
    for fact in loops {
        ends.extend(session.recall(fact)?.flatten());
    }
    Ok(ends)
}

/// Sets or withdraws what the summary says about `topic`.
pub fn set_standing_notice(session: &Session, topic: &str, text: Option<String>) {
    let fact = facts::standing_notice(session.execution().since, topic);
    if text.is_some() || session.has_fact(&fact) {
        session.remember(fact, &text);
    }
}

pub fn standing_notices(session: &Session) -> Result<BTreeSet<String>, Halt> {
    let mut notices = BTreeSet::new();
    for topic in session.family(&facts::standing_notice(session.execution().since, "")) {
        notices.extend(session.recall(topic)?.flatten());
    }
    Ok(notices)
}
