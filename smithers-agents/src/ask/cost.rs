//! What an attempt is charged when its agent does not say what it cost.

use smithers_core::Halt;
use smithers_core::engine::Step;

use super::resolve::ResolvedAgent;
use crate::agent::{FailureKind, Meter, Outcome, Price, Usage};
use crate::facts;
use crate::limits::{CEILING_PRICE, UNSEEN_CALL_TOKENS};

/// Where an attempt stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// It is running, and would have this spend if the engine died now.
    Running,
    /// It was ended from outside, perhaps in the middle of a model call.
    CutShort,
    /// It ended by itself, without a reply.
    Failed,
    Replied,
}

impl Stage {
    pub fn after(outcome: &Outcome) -> Self {
        use FailureKind::{Idle, Stopped, Timeout};
        match &outcome.result {
            Ok(_) => Self::Replied,
            Err(failure) if matches!(failure.kind, Stopped | Timeout | Idle) => Self::CutShort,
            Err(_) => Self::Failed,
        }
    }
}

/// Fills in the cost of one attempt.
pub(super) struct Pricing {
    /// The author's price, for an agent that reports no cost.
    given_price: Option<Price>,
    /// The price of tokens whose cost may never be reported. `None` if nothing is estimated.
    estimate_price: Option<Price>,
    latest: Usage,
    /// The usage when its cost last changed. Tokens beyond this have no cost yet.
    priced: Usage,
    /// The most that the usage has grown by at once, at `estimate_price`.
    largest_call_usd: f64,
}

impl Pricing {
    pub fn new(step: &Step, agent: &ResolvedAgent) -> Result<Self, Halt> {
        let price = agent.configured.step_settings.price;
        let reports_cost = agent.configured.vendor.reports_cost();
        let estimate_price = if agent.is_scripted() || agent.configured.own_script.is_some() {
            // A script states its whole spend as its turn begins.
            None
        } else if price.is_none() && reports_cost {
            Some(dearest_price(step, agent)?)
        } else {
            price
        };
        Ok(Self {
            given_price: if reports_cost { None } else { price },
            estimate_price,
            latest: Usage::default(),
            priced: Usage::default(),
            largest_call_usd: 0.0,
        })
    }

    /// `meter` with its cost, and with an estimate of what that leaves out.
    pub fn apply(&mut self, mut meter: Meter, stage: Stage) -> Meter {
        let usage = &mut meter.usage;
        if let Some(price) = self.given_price {
            usage.cost_usd = Some(price.of(usage).max(usage.cost_usd.unwrap_or_default()));
        }
        let Some(price) = self.estimate_price else { return meter };

        self.largest_call_usd =
            self.largest_call_usd.max(price.of(&usage.excess_over(self.latest)));
        self.latest = *usage;
        if usage.cost_usd != self.priced.cost_usd {
            self.priced = *usage;
        }
        let unpriced_usd = price.of(&usage.excess_over(self.priced));
        if unpriced_usd > 0.0 || self.may_have_unseen_call(usage, stage) {
            let least_call = Usage { input_tokens: UNSEEN_CALL_TOKENS, ..Usage::default() };
            let estimate = unpriced_usd + self.largest_call_usd.max(price.of(&least_call));
            usage.estimated_usd = (estimate > 0.0).then_some(estimate);
            meter.tally.add_estimate(unpriced_usd);
        }
        meter
    }

    /// Whether a model call may have been billed that `usage` does not show.
    fn may_have_unseen_call(&self, usage: &Usage, stage: Stage) -> bool {
        let has_own_cost = self.given_price.is_none() && usage.cost_usd.is_some();
        let shows_nothing = usage.tokens() == 0 && usage.cost_usd.unwrap_or_default() == 0.0;
        match stage {
            Stage::Running => true,
            // An agent that is stopped before its first call is answered reports a cost of zero.
            Stage::CutShort => !has_own_cost || shows_nothing,
            Stage::Failed => false,
            // A reply takes a model call, so this agent does not count its tokens.
            Stage::Replied => self.given_price.is_some() && shows_nothing,
        }
    }
}

fn model_key(agent: &ResolvedAgent) -> String {
    let model = agent.configured.settings.model.as_deref().unwrap_or_default();
    format!("{} {model}", agent.name())
}

/// The dearest that the execution has seen. A model that has reported nothing yet may be dearer
/// than all of those, so it gets at least the ceiling.
fn dearest_price(step: &Step, agent: &ResolvedAgent) -> Result<Price, Halt> {
    let rates = step.recall_shared(facts::RATES)?.unwrap_or_default();
    let least = if rates.contains_key(&model_key(agent)) { 0.0 } else { 1.0 };
    Ok(CEILING_PRICE.times(rates.into_values().fold(least, f64::max)))
}

/// Learns a model's rate from an attempt. Its cost must not include that of an earlier attempt.
pub(super) fn note_rate(step: &Step, agent: &ResolvedAgent, usage: &Usage) -> Result<(), Halt> {
    let rate = usage.cost_usd.unwrap_or_default() / CEILING_PRICE.of(usage);
    let is_reported = agent.configured.vendor.reports_cost() && !agent.is_scripted();
    if !is_reported || usage.estimated_usd.is_some() || !rate.is_normal() {
        return Ok(());
    }
    let mut rates = step.recall_shared(facts::RATES)?.unwrap_or_default();
    let dearest = rates.entry(model_key(agent)).or_default();
    *dearest = dearest.max(rate);
    step.remember_shared(facts::RATES, &rates)
}
