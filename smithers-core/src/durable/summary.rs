//! What an [`Outcome`](crate::Outcome) tells of earlier processes too: caught failures, and why
//! loops ended.

use std::sync::Arc;

use smithers_db::CAUGHT_FAILURES;

use super::Session;
use super::fact::FactWrite;
use super::session::fact_row;
use crate::schedule::Node;
use crate::{Halt, LoopEnd, facts};

impl Session {
    /// Records that the `<Try>` at `node` has caught this many failures.
    pub fn count_caught(&self, node: &Node, count: u64) {
        self.write(|books| {
            let (name, json) = (CAUGHT_FAILURES.into(), count.to_string());
            let row = fact_row(node.id, FactWrite { row: books.tick(), name, json }, true);
            // Among the node's other facts it would be dropped, as the node is about to end.
            books.next.batch.nodes.push(row);
            books.caught += count;
        });
    }

    /// Records why the loop at `node` ended. `None` takes that back, for a loop that goes on.
    pub fn set_loop_end(&self, node: &Arc<Node>, reason: Option<String>) {
        let fact = facts::loop_end(self.since, Some(node.id));
        if reason.is_some() || self.books().facts.contains(&fact) {
            let end = reason.map(|reason| LoopEnd { path: node.path(), reason });
            self.remember(fact, &end);
        }
    }

    /// In the order in which the loops began.
    pub(super) fn loop_ends(&self) -> Result<Vec<LoopEnd>, Halt> {
        let mut facts = self.books().facts.family(&facts::loop_end(self.since, None));
        // The names differ only in the nodes' ids, and a shorter number is a smaller one.
        facts.sort_by(|a, b| (a.name().len(), a.name()).cmp(&(b.name().len(), b.name())));
        let mut ends = Vec::new();
        for fact in facts {
            ends.extend(self.recall(fact)?.flatten());
        }
        Ok(ends)
    }
}
