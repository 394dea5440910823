//! What agent calls cost.

use std::ops::{Add, AddAssign};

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
        let cost = self.cost_usd.filter(|usd| usd.is_finite());
        let estimate = self.estimated_usd.filter(|usd| usd.is_finite());
        add_known(cost, estimate)
    }

    /// The tokens that budgets count: input, output and cache writes.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens).saturating_add(self.cache_write_tokens)
    }

    /// By how much it exceeds `other` in each count and in cost. Estimates are left out.
    #[doc(hidden)]
    #[must_use]
    pub fn excess_over(self, other: Self) -> Self {
        let other_cost = other.cost_usd.unwrap_or_default();
        Self {
            cost_usd: self.cost_usd.map(|cost| (cost - other_cost).max(0.0)),
            ..self.combine_tokens(other, u64::saturating_sub)
        }
    }

    fn combine_tokens(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input_tokens: combine(self.input_tokens, other.input_tokens),
            output_tokens: combine(self.output_tokens, other.output_tokens),
            cache_write_tokens: combine(self.cache_write_tokens, other.cache_write_tokens),
            cache_read_tokens: combine(self.cache_read_tokens, other.cache_read_tokens),
            ..Self::default()
        }
    }
}

/// Two parts of one call, together. An amount of dollars is unknown only if it is in both.
impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cost_usd: add_known(self.cost_usd, other.cost_usd),
            estimated_usd: add_known(self.estimated_usd, other.estimated_usd),
            ..self.combine_tokens(other, u64::saturating_add)
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

fn add_known(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a + b),
        _ => a.or(b),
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
        // Whole billionths add exactly, in any order. So a budget trips at the same call whether
        // the total was kept up during the run or summed again on resume.
        let billionths = |dollars: f64| (dollars * 1e9).round();
        let estimate = usage.estimated_usd.filter(|usd| usd.is_finite());
        for (total, part) in [(&mut self.cost_usd, cost), (&mut self.estimated_usd, estimate)] {
            let sum = billionths(*total) + sign * billionths(part.unwrap_or_default());
            *total = sum.max(0.0) / 1e9;
        }
    }
}

#[test]
fn usages_add_count_by_count_and_keep_what_is_known_of_the_cost() {
    let priced = Usage { input_tokens: u64::MAX, cost_usd: Some(0.5), ..Usage::default() };
    let unpriced = Usage { input_tokens: 1, output_tokens: 2, ..Usage::default() };
    let expected = Usage { output_tokens: 2, cost_usd: Some(1.0), ..priced };
    assert_eq!(priced + unpriced + priced, expected);
    assert_eq!((unpriced + unpriced).cost_usd, None);
    assert_eq!(
        expected.excess_over(priced),
        Usage { input_tokens: 0, cost_usd: Some(0.5), ..unpriced }
    );
}
