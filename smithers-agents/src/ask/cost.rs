//! What an attempt is charged when its agent does not say what it cost.

use smithers_core::Halt;
use smithers_core::engine::Step;

use super::roster::Member;
use crate::agent::{FailureKind, Meter, Outcome, Price, Usage, excess};
use crate::limits::{CEILING_PRICE, UNSEEN_CALL_TOKENS};
use crate::{ScriptedAgent, facts};

/// Where an attempt stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// It is running, and would have this spend if the engine died now.
    Running,
    /// It was ended from outside, perhaps in the middle of a model call.
    CutShort,
    Ended,
}

impl Stage {
    pub fn after(outcome: &Outcome) -> Self {
        use FailureKind::{Idle, Stopped, Timeout};
        match &outcome.result {
            Err(failure) if matches!(failure.kind, Stopped | Timeout | Idle) => Self::CutShort,
            _ => Self::Ended,
        }
    }
}

/// Fills in the cost of one attempt.
pub(super) struct Pricing {
    /// The user's price, for an agent that reports no cost.
    given: Option<Price>,
    /// The price of tokens whose cost may never be reported. `None` if the cost is to stay unknown.
    estimate_at: Option<Price>,
    latest: Usage,
    /// The usage when the agent last reported a cost.
    reported: Usage,
    /// The most that the usage has grown by at once, at `estimate_at`.
    largest_call_usd: f64,
}

impl Pricing {
    pub fn new(step: &Step, member: &Member) -> Result<Self, Halt> {
        let price = member.configured.price;
        let reports_cost = member.configured.vendor.reports_cost();
        let estimate_at = match price {
            // A script states its whole spend as its turn begins.
            _ if member.agent.name() == ScriptedAgent::NAME => None,
            None if reports_cost => Some(dearest_price(step, member)?),
            price => price,
        };
        Ok(Self {
            given: price.filter(|_| !reports_cost),
            estimate_at,
            latest: Usage::default(),
            reported: Usage::default(),
            largest_call_usd: 0.0,
        })
    }

    /// `meter` with its cost, and with an estimate of what that leaves out.
    pub fn apply(&mut self, mut meter: Meter, stage: Stage) -> Meter {
        let usage = &mut meter.usage;
        if let Some(price) = self.given {
            usage.cost_usd = Some(price.of(usage).max(usage.cost_usd.unwrap_or_default()));
        }
        let Some(price) = self.estimate_at else { return meter };

        self.largest_call_usd = self.largest_call_usd.max(price.of(&excess(*usage, self.latest)));
        self.latest = *usage;
        if usage.cost_usd != self.reported.cost_usd {
            self.reported = *usage;
        }
        let unreported_usd = price.of(&excess(*usage, self.reported));
        let may_have_unseen_call = match stage {
            Stage::Running => true,
            _ if unreported_usd > 0.0 => true,
            Stage::CutShort => self.given.is_some() || usage.cost_usd.is_none(),
            Stage::Ended => false,
        };
        if may_have_unseen_call {
            let least = Usage { input_tokens: UNSEEN_CALL_TOKENS, ..Usage::default() };
            let estimate = unreported_usd + self.largest_call_usd.max(price.of(&least));
            usage.estimated_usd = Some(estimate).filter(|usd| *usd > 0.0);
            meter.tally.add_estimate(unreported_usd);
        }
        meter
    }
}

fn model_key(member: &Member) -> String {
    let model = member.configured.settings.model.as_deref().unwrap_or_default();
    format!("{} {model}", member.name())
}

/// The dearest that the execution has seen. A model that has reported nothing yet may be dearer
/// than all of those, so it gets at least the ceiling.
fn dearest_price(step: &Step, member: &Member) -> Result<Price, Halt> {
    let rates = step.recall_shared(facts::RATES)?.unwrap_or_default();
    let least = if rates.contains_key(&model_key(member)) { 0.0 } else { 1.0 };
    Ok(CEILING_PRICE.times(rates.into_values().fold(least, f64::max)))
}

/// Learns from an attempt whose reported cost is that of its own tokens, and of no others.
pub(super) fn note_rate(step: &Step, member: &Member, usage: &Usage) -> Result<(), Halt> {
    let rate = usage.cost_usd.unwrap_or_default() / CEILING_PRICE.of(usage);
    let is_reported = member.configured.vendor.reports_cost() && !member.is_scripted;
    if !is_reported || usage.estimated_usd.is_some() || !rate.is_normal() {
        return Ok(());
    }
    let mut rates = step.recall_shared(facts::RATES)?.unwrap_or_default();
    let dearest = rates.entry(model_key(member)).or_default();
    *dearest = dearest.max(rate);
    step.remember_shared(facts::RATES, &rates)
}
