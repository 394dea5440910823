//! Turning what vendors report into what one attempt spent.

use serde::{Deserialize, Serialize};

use super::Usage;

/// What one attempt has spent, such that adding up `usage` over all attempts counts everything once.
///
/// Vendors report two things: the usage of single model calls as they happen ([`seen`](Self::seen)), and now and then
/// a total for the whole conversation, earlier attempts included ([`reported`](Self::reported)). A total adds only
/// what it has grown by beyond what was seen.
///
/// An attempt that is killed reports no total, so it has the tokens that were seen, whose cost its step estimates.
/// - After SIGTERM the vendor remembers that spend. The next attempt's total includes it, so what it cost beyond the
///   estimate is counted then, and its tokens are not counted again.
/// - After SIGKILL the vendor has forgotten it. The estimate stands, and the next attempt still counts its own in full.
///
/// ```
/// use smithers_agents::agent::{Meter, Usage};
///
/// let dollars = |cost| Usage { cost_usd: Some(cost), ..Usage::default() };
/// let first = Meter::default().reported(dollars(0.25));
/// let second = Meter { tally: first.tally, ..Meter::default() }.reported(dollars(0.75));
/// assert_eq!(second.usage.cost_usd, Some(0.5));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    /// This attempt's own usage. Input tokens exclude those written to or read from the cache.
    pub usage: Usage,
    /// To be passed to the conversation's next attempt.
    pub tally: Tally,
}

/// How much of a conversation's usage has been counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    last_total: Usage,
    seen_since: Usage,
    /// What has been charged as an estimate for tokens in `seen_since`.
    #[serde(default)]
    estimated_usd: f64,
}

impl Tally {
    /// Whether a later total may hold the cost of an earlier attempt.
    pub(crate) fn has_estimate(&self) -> bool {
        self.estimated_usd > 0.0
    }

    pub(crate) fn add_estimate(&mut self, usd: f64) {
        self.estimated_usd += usd;
    }
}

impl Meter {
    /// Counts usage that has just happened.
    #[must_use]
    pub fn seen(self, usage: Usage) -> Self {
        Self {
            usage: sum(self.usage, usage),
            tally: Tally { seen_since: sum(self.tally.seen_since, usage), ..self.tally },
        }
    }

    /// Takes in the vendor's total for the whole conversation.
    #[must_use]
    pub fn reported(self, total: Usage) -> Self {
        let counted = sum(self.tally.last_total, self.tally.seen_since);
        let mut unseen = excess(total, counted);
        let vendor_remembers = excess(counted, total).tokens() == 0;
        if let Some(cost) = unseen.cost_usd.as_mut().filter(|_| vendor_remembers) {
            *cost = (*cost - self.tally.estimated_usd).max(0.0);
        }
        // A CLI that fails before it has loaded the conversation reports zeros.
        let is_blank = total == excess(total, total);
        let tally =
            if is_blank { self.tally } else { Tally { last_total: total, ..Tally::default() } };
        Self { usage: sum(self.usage, unseen), tally }
    }
}

pub(crate) fn sum(a: Usage, b: Usage) -> Usage {
    let cost_usd = a.cost_usd.into_iter().chain(b.cost_usd).reduce(|a, b| a + b);
    let estimated_usd = a.estimated_usd.into_iter().chain(b.estimated_usd).reduce(|a, b| a + b);
    Usage { cost_usd, estimated_usd, ..combine_tokens(a, b, u64::saturating_add) }
}

/// By how much `a` exceeds `b` in each count. Estimates are left out.
pub(crate) fn excess(a: Usage, b: Usage) -> Usage {
    let cost_usd = a.cost_usd.map(|cost| (cost - b.cost_usd.unwrap_or_default()).max(0.0));
    Usage { cost_usd, ..combine_tokens(a, b, u64::saturating_sub) }
}

fn combine_tokens(a: Usage, b: Usage, combine: fn(u64, u64) -> u64) -> Usage {
    Usage {
        input_tokens: combine(a.input_tokens, b.input_tokens),
        output_tokens: combine(a.output_tokens, b.output_tokens),
        cache_write_tokens: combine(a.cache_write_tokens, b.cache_write_tokens),
        cache_read_tokens: combine(a.cache_read_tokens, b.cache_read_tokens),
        ..Usage::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(output_tokens: u64, cost_usd: impl Into<Option<f64>>) -> Usage {
        Usage { output_tokens, cost_usd: cost_usd.into(), ..Usage::default() }
    }

    fn after(previous: Meter) -> Meter {
        Meter { tally: previous.tally, ..Meter::default() }
    }

    #[test]
    fn running_totals_replace_each_other() {
        let spend = Meter::default()
            .seen(usage(10, None))
            .reported(usage(10, 0.25))
            .reported(usage(30, 0.75));
        assert_eq!(spend.usage, usage(30, 0.75));
    }

    #[test]
    fn after_sigterm_the_cost_is_counted_late_and_the_tokens_once() {
        let killed = after(Meter::default().reported(usage(100, 1.0))).seen(usage(20, None));
        let next = after(killed).seen(usage(5, 0.25)).reported(usage(125, 1.75));
        assert_eq!((killed.usage, next.usage), (usage(20, None), usage(5, 0.75)));
    }

    #[test]
    fn after_sigkill_the_next_attempt_counts_its_own_spend_in_full() {
        let killed = after(Meter::default().reported(usage(100, 1.0))).seen(usage(20, None));
        for total in [usage(105, 1.25), usage(5, 0.25)] {
            assert_eq!(after(killed).seen(usage(5, 0.25)).reported(total).usage, usage(5, 0.25));
        }
    }

    #[test]
    fn an_estimate_is_set_against_a_late_cost_only_if_the_vendor_remembers_those_tokens() {
        let mut killed = Meter::default().seen(usage(20, None));
        killed.tally.add_estimate(0.5);
        let next = |total| after(killed).seen(usage(5, None)).reported(total).usage.cost_usd;
        assert_eq!(next(usage(25, 1.25)), Some(0.75));
        assert_eq!(next(usage(5, 0.25)), Some(0.25));
    }

    #[test]
    fn a_blank_total_does_not_make_old_spend_count_again() {
        let failed = after(Meter::default().reported(usage(100, 1.0))).reported(usage(0, 0.0));
        assert_eq!(failed.usage, usage(0, 0.0));
        assert_eq!(after(failed).reported(usage(110, 1.5)).usage, usage(10, 0.5));
    }
}
