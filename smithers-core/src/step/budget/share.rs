//! Dividing a cost budget among agents that run at once, and report their cost only when they end.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Budget;
use crate::failure::Halt;
use crate::step::Step;

/// How many children a `<Parallel>` runs at once, in its context.
#[derive(Clone)]
pub(crate) struct Width(pub usize);

/// The shares of one budget that are in use.
#[derive(Default)]
pub(super) struct Shares {
    held: Mutex<Vec<f64>>,
    returned: Notify,
}

impl Shares {
    /// An equal part of what nobody holds. `None` if others hold all that is `left`.
    fn offer(&self, left: f64, ways: usize) -> Option<f64> {
        let held = self.held.lock();
        let free = left - held.iter().sum::<f64>();
        (held.is_empty() || free > 1e-9)
            .then(|| free / ways.saturating_sub(held.len()).max(1) as f64)
    }
}

/// Part of a cost budget, which no other step is given while this lives. See [`Step::share_cost`].
pub struct CostShare {
    usd: f64,
    budgets: Vec<Arc<Budget>>,
}

impl CostShare {
    /// Its size, in US dollars.
    pub fn usd(&self) -> f64 {
        self.usd
    }
}

impl Drop for CostShare {
    fn drop(&mut self) {
        for Shares { held, returned } in self.budgets.iter().map(|budget| &budget.shares) {
            let mut held = held.lock();
            if let Some(index) = held.iter().position(|&usd| usd == self.usd) {
                held.swap_remove(index);
            }
            returned.notify_waiters();
        }
    }
}

impl Step {
    /// Sets aside part of the cost budgets, waiting while other steps hold all of one. `None` if there is no such budget.
    ///
    /// In a `<Parallel>`, it leaves enough for `most_at_once` steps in all. Drop it once the cost is counted.
    #[doc(hidden)]
    pub async fn share_cost(&self, most_at_once: usize) -> Result<Option<CostShare>, Halt> {
        'afresh: loop {
            let mut width = 1_usize;
            let mut usd = f64::INFINITY;
            let mut budgets = Vec::new();
            for scope in self.node.lineage().map(|node| &node.scope) {
                width = width.saturating_mul(scope.context::<Width>().map_or(1, |it| it.0));
                let Some(budget) = scope.context::<Budget>() else { continue };
                let Some(left) = budget.cost_left().filter(|left| left.is_finite()) else {
                    continue;
                };
                let Some(offer) = budget.shares.offer(left, width.min(most_at_once)) else {
                    self.unless_interrupted(budget.shares.returned.notified()).await?;
                    continue 'afresh;
                };
                usd = usd.min(offer);
                budgets.push(budget);
            }
            for budget in &budgets {
                budget.shares.held.lock().push(usd);
            }
            return Ok((!budgets.is_empty()).then(|| CostShare { usd, budgets }));
        }
    }
}
