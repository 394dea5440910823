//! What agent calls cost.

use serde::{Deserialize, Serialize};

/// What one agent call has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Input tokens that touched no cache.
    pub input_tokens: u64,
    /// Output tokens.
    pub output_tokens: u64,
    /// Input tokens written to the cache.
    pub cache_write_tokens: u64,
    /// Input tokens read from the cache.
    pub cache_read_tokens: u64,
    /// The cost in US dollars, or `None` if it is unknown.
    pub cost_usd: Option<f64>,
    /// An estimate of what `cost_usd` leaves out, for a call that was ended before it could report.
    ///
    /// While a call runs, this is what it would be charged if the engine died.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_usd: Option<f64>,
}

impl Usage {
    /// The dollars that budgets count: the cost and the estimate. `None` if there is neither.
    pub fn charged_usd(&self) -> Option<f64> {
        let parts = [self.cost_usd, self.estimated_usd].into_iter().flatten();
        parts.filter(|usd| usd.is_finite()).reduce(|a, b| a + b)
    }

    /// The tokens that budgets count: input, output and cache writes.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens).saturating_add(self.cache_write_tokens)
    }
}

/// What several agent calls have used together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// Input tokens that touched no cache.
    pub input_tokens: u64,
    /// Output tokens.
    pub output_tokens: u64,
    /// Input tokens written to the cache.
    pub cache_write_tokens: u64,
    /// Input tokens read from the cache.
    pub cache_read_tokens: u64,
    /// The cost in US dollars, to a billionth, estimates included.
    pub cost_usd: f64,
    /// The part of `cost_usd` that is an estimate.
    #[serde(default)]
    pub estimated_usd: f64,
    /// The number of calls.
    pub calls: u64,
    /// The calls that have neither a cost nor an estimate.
    pub unpriced_calls: u64,
}

impl Spend {
    /// The tokens that budgets count: input, output and cache writes.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens).saturating_add(self.cache_write_tokens)
    }

    /// Counts one more call.
    pub fn add(&mut self, usage: &Usage) {
        self.adjust(usage, u64::saturating_add, 1.0);
    }

    /// Takes back a call that was added, so that its newer usage can be.
    pub fn remove(&mut self, usage: &Usage) {
        self.adjust(usage, u64::saturating_sub, -1.0);
    }

    fn adjust(&mut self, usage: &Usage, combine: fn(u64, u64) -> u64, sign: f64) {
        let cost = usage.charged_usd();
        for (total, part) in [
            (&mut self.input_tokens, usage.input_tokens),
            (&mut self.output_tokens, usage.output_tokens),
            (&mut self.cache_write_tokens, usage.cache_write_tokens),
            (&mut self.cache_read_tokens, usage.cache_read_tokens),
            (&mut self.calls, 1),
            (&mut self.unpriced_calls, cost.is_none().into()),
        ] {
            *total = combine(*total, part);
        }
        // Whole billionths add exactly, so a budget trips at the same call before and after a resume.
        let billionths = |dollars: f64| (dollars * 1e9).round();
        let estimate = usage.estimated_usd.filter(|usd| usd.is_finite());
        for (total, part) in [(&mut self.cost_usd, cost), (&mut self.estimated_usd, estimate)] {
            let sum = billionths(*total) + sign * billionths(part.unwrap_or_default());
            *total = sum.max(0.0) / 1e9;
        }
    }
}
