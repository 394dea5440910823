//! Turning what vendors report into what one attempt spent.

use serde::{Deserialize, Serialize};

use super::Usage;

/// What one attempt has spent, such that adding up `usage` over all attempts counts everything
/// once.
///
/// Vendors report two things: the usage of single model calls as they happen
/// ([`seen`](Self::seen)), and now and then a total for the whole conversation, earlier attempts
/// included ([`reported`](Self::reported)). A total adds only what it has grown by beyond what was
/// seen.
///
/// An attempt that is killed reports no total, so it has the tokens that were seen, whose cost its
/// step estimates.
/// - After SIGTERM the vendor remembers that spend. The next attempt's total includes it, so what
///   it cost beyond the estimate is counted then, and its tokens are not counted again.
/// - After SIGKILL the vendor has forgotten it. The estimate stands, and the next attempt still
///   counts its own in full.
///
/// ```
/// use smithers_agents::agent::{Meter, Usage};
///
/// let dollars = |cost| Usage { cost_usd: Some(cost), ..Usage::default() };
/// let first = Meter::default().reported(dollars(0.25));
/// let second = Meter::continuing(first.tally).reported(dollars(0.75));
/// assert_eq!(second.usage.cost_usd, Some(0.5));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Meter {
    /// This attempt's own usage. Input tokens exclude those written to or read from the cache.
    pub usage: Usage,
    /// To be passed to the conversation's next attempt.
    pub tally: Tally,
}

/// How much of a conversation's usage has been counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// The vendor's latest total for the conversation.
    last_total: Usage,
    /// What has been seen since that total.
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
    /// The meter of a new attempt in a conversation whose last attempt left `tally`.
    pub fn continuing(tally: Tally) -> Self {
        Self { usage: Usage::default(), tally }
    }

    /// Counts usage that has just happened.
    #[must_use]
    pub fn seen(self, usage: Usage) -> Self {
        Self {
            usage: self.usage + usage,
            tally: Tally { seen_since: self.tally.seen_since + usage, ..self.tally },
        }
    }

    /// Takes in the vendor's total for the whole conversation.
    #[must_use]
    pub fn reported(self, total: Usage) -> Self {
        let counted = self.tally.last_total + self.tally.seen_since;
        let mut unseen = total.excess_over(counted);
        let vendor_remembers = counted.excess_over(total).tokens() == 0;
        if vendor_remembers && let Some(cost) = &mut unseen.cost_usd {
            // The total includes tokens that have been charged as an estimate already.
            *cost = (*cost - self.tally.estimated_usd).max(0.0);
        }
        // A CLI that fails before it has loaded the conversation reports zeros.
        let is_blank = total.tokens() == 0
            && total.cache_read_tokens == 0
            && total.cost_usd.unwrap_or_default() == 0.0;
        let tally =
            if is_blank { self.tally } else { Tally { last_total: total, ..Tally::default() } };
        Self { usage: self.usage + unseen, tally }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(output_tokens: u64, cost_usd: impl Into<Option<f64>>) -> Usage {
        Usage { output_tokens, cost_usd: cost_usd.into(), ..Usage::default() }
    }

    fn after(previous: Meter) -> Meter {
        Meter::continuing(previous.tally)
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
