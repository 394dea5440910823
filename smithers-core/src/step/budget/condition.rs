//! The kinds of limit, and when each is reached.

use std::sync::Arc;
use std::time::Duration;

use smithers_db::{Severity, Spend};

/// A limit that ends the execution as `exhausted`, and stops the agents that are running.
#[derive(Clone)]
#[non_exhaustive]
pub enum StopCondition {
    /// Input and output tokens, with cache writes and without cache reads.
    TotalTokens(u64),
    /// US dollars, estimates included.
    Cost(f64),
    /// This many agent calls may run, failed ones included. The next may not start.
    AgentCalls(u64),
    /// Time spent running. Time between processes, asleep or waiting out a usage limit does not count.
    Time(Duration),
    /// A report of this severity or worse.
    ReportSeverity(Severity),
    /// See [`StopCondition::custom`].
    Custom(Arc<str>, Arc<dyn Fn(&Progress) -> bool + Send + Sync>),
}

/// What a custom [`StopCondition`] can go by, besides signals.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Tokens, cost and agent calls.
    pub spend: Spend,
    /// Time spent running.
    pub elapsed: Duration,
}

impl StopCondition {
    /// Stops when `is_met` says so. It is asked as work goes on, and when a signal that it read
    /// changes. The outcome gives `name`.
    pub fn custom(name: &str, is_met: impl Fn(&Progress) -> bool + Send + Sync + 'static) -> Self {
        Self::Custom(name.into(), Arc::new(is_met))
    }

    /// Whether it bounds the calls of agents that have spent this much.
    pub(super) fn bounds_calls(&self, spend: &Spend) -> bool {
        match self {
            Self::Cost(_) | Self::AgentCalls(_) => true,
            // An agent that counts no tokens would never reach it.
            Self::TotalTokens(_) => spend.tokens() >= spend.calls,
            Self::Time(_) | Self::ReportSeverity(_) | Self::Custom(..) => false,
        }
    }

    /// What to tell the user, if the limit is reached.
    pub(super) fn reached(
        &self,
        progress: &Progress,
        worst: Option<Severity>,
        is_calling_agent: bool,
    ) -> Option<String> {
        let Progress { spend, elapsed } = progress;
        match self {
            Self::TotalTokens(limit) => (spend.tokens() >= *limit).then(|| {
                format!("the limit of {limit} total tokens was reached ({} used)", spend.tokens())
            }),
            // Sums of prices fall a hair short of the round figure that they make.
            Self::Cost(limit) => (spend.cost_usd + 1e-9 >= *limit || limit.is_nan()).then(|| {
                let mut spent = format!("${:.4} spent", spend.cost_usd);
                if spend.estimated_usd > 0.0 {
                    spent += &format!(", of which ${:.4} is an estimate", spend.estimated_usd);
                }
                format!("the cost limit of ${limit} was reached ({spent})")
            }),
            Self::AgentCalls(limit) => (is_calling_agent && spend.calls >= *limit)
                .then(|| format!("the limit of {limit} agent calls was reached")),
            Self::Time(limit) => {
                (elapsed >= limit).then(|| format!("the timeout of {limit:?} was reached"))
            }
            Self::ReportSeverity(limit) => worst
                .filter(|worst| worst >= limit)
                .map(|worst| format!("a report of severity {worst} was made")),
            Self::Custom(name, is_met) => {
                is_met(progress).then(|| format!("the stop condition `{name}` was met"))
            }
        }
    }
}
