//! A budget's running time, which only a live process adds to.

use std::sync::Arc;
use std::time::Duration;

use smithers_db::Millis;
use tokio::time::Instant;

use crate::failure::Halt;
use crate::journal::{RunningTime, facts};
use crate::schedule::Node;

/// The stored time gets a new row whenever it has grown by this factor, and is overwritten in
/// between. A long run so has few rows, and a fork still finds about the time that it goes back to.
const ROW_GROWTH: f64 = 1.1;

/// The running time in this process. It is monotonic, so it stands still while the machine sleeps.
pub(super) struct Stopwatch {
    earlier: Duration,
    running_since: Option<Instant>,
    recorded: Duration,
}

impl Stopwatch {
    /// Goes on from the time that `node` has stored.
    pub fn start(node: &Arc<Node>) -> Result<Self, Halt> {
        let stored = node.recall(facts::RUNNING_TIME)?.unwrap_or_default();
        let mut millis = stored.earlier;
        if let (Some(since), Some(until)) = (stored.running_since, node.execution.last_active) {
            millis += (until - since).max(0);
            node.remember(
                facts::RUNNING_TIME,
                &RunningTime { earlier: millis, running_since: None },
            );
        }
        let earlier = Duration::from_millis(millis.unsigned_abs());
        Ok(Self { earlier, running_since: Some(Instant::now()), recorded: earlier })
    }

    pub fn elapsed(&self) -> Duration {
        self.earlier + self.running_since.map(|since| since.elapsed()).unwrap_or_default()
    }

    pub fn is_running(&self) -> bool {
        self.running_since.is_some()
    }

    pub fn set_running(&mut self, runs: bool) {
        if runs != self.is_running() {
            self.earlier = self.elapsed();
            self.running_since = runs.then(Instant::now);
        }
    }

    pub fn record(&mut self, node: &Node) {
        let elapsed = self.elapsed();
        let is_same_row = row_number(elapsed) == row_number(self.recorded);
        let fact = if is_same_row { facts::RUNNING_TIME.in_place() } else { facts::RUNNING_TIME };
        let earlier = elapsed.as_millis().try_into().unwrap_or(Millis::MAX);
        node.remember(fact, &RunningTime { earlier, running_since: None });
        self.recorded = elapsed;
    }
}

fn row_number(elapsed: Duration) -> u32 {
    elapsed.as_secs_f64().max(1.0).log(ROW_GROWTH) as u32
}
