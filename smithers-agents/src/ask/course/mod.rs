//! The course of one agent step: what has happened, and what to do next. It is stored after every change.

mod retry;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smithers_db::Millis;

pub(crate) use self::retry::RetryPolicy;
use self::retry::{FailedAttempt, Outage};
use super::AgentResult;
use crate::agent::{
    Conversation, Denial, Failure, FailureKind, Meter, Outcome, Reply, Tally, Usage, excess, sum,
};
use crate::limits::{MAX_BACKOFF, MAX_USAGE_LIMITS, RETRIES};

/// A conversation that can be continued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Thread {
    pub id: String,
    pub tally: Tally,
}

/// What the next attempt tells the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Say {
    #[default]
    Task,
    CarryOn,
    Repair(String),
}

/// The step's dealings with one alternative.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lane {
    pub vendor: String,
    pub thread: Option<Thread>,
    pub say: Say,
    retries: u32,
    repairs: u32,
    limits: u32,
    not_before: Millis,
    given_up: Option<Failure>,
    #[serde(default)]
    outage: Outage,
    /// Whether a conversation that could not go on has been replaced already.
    #[serde(default)]
    has_replaced: bool,
}

/// An attempt whose outcome is not known yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Flight {
    pub conversation: Conversation,
    /// Its spend so far. All but the estimate is already counted.
    pub usage: Usage,
    has_worked: bool,
    /// Whether the prompt has been edited since it began, which only a remote attempt lives to see.
    #[serde(default)]
    has_old_prompt: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Course {
    generation: u32,
    prompt_hash: u64,
    lanes: Vec<Lane>,
    pub current: usize,
    /// The number of the latest attempt.
    pub attempts: u32,
    pub flight: Option<Flight>,
    reply: Option<Reply>,
    verdict: Option<Failure>,
    usage: Usage,
    turns: u32,
    duration: Duration,
    denied: Vec<Denial>,
}

/// What a decision needs from outside.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub retry: RetryPolicy,
    pub repairs: u32,
    /// Whether the prompt by itself is within the vendor's limit.
    pub prompt_fits: bool,
    pub now: Millis,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Next<'a> {
    Judge(&'a Reply),
    Attempt(usize),
    BackOff(Millis),
    WaitForLimit { lane: usize, until: Millis },
    Fail(Failure),
}

/// What an outcome means beyond this step's own course.
#[derive(Debug, PartialEq)]
pub(crate) enum Consequence {
    None,
    Interrupted,
    Exhausted(String),
    LimitedUntil(Millis),
    /// The reply answers a prompt that has since been edited.
    Outdated,
    /// The conversation was dropped, after a failure of this kind.
    StartingAfresh(FailureKind),
}

impl Course {
    /// Takes up a stored course, or the default one, under today's code.
    pub fn take_up(mut self, vendors: &[&str], generation: u32, prompt_hash: u64) -> Self {
        let is_reopened = generation != self.generation;
        let is_same = self.lanes.iter().map(|lane| &*lane.vendor).eq(vendors.iter().copied());
        let is_edited = prompt_hash != self.prompt_hash;
        if is_edited && !self.lanes.is_empty() {
            // A reply, or the repair of one, would answer the old prompt.
            let had_reply = self.reply.take().is_some();
            if let Some(flight) = &mut self.flight {
                flight.has_old_prompt = true;
            }
            for (index, lane) in self.lanes.iter_mut().enumerate() {
                if matches!(lane.say, Say::Repair(_)) || (had_reply && index == self.current) {
                    lane.say = Say::CarryOn;
                }
            }
        }
        if !is_same || (is_reopened && is_edited) {
            self.end_flight();
            let lane = |vendor: &&str| Lane { vendor: (*vendor).to_owned(), ..Lane::default() };
            self.lanes = vendors.iter().map(lane).collect();
            self.current = 0;
        }
        if is_reopened {
            for lane in &mut self.lanes {
                let Lane { vendor, thread, say, .. } = std::mem::take(lane);
                *lane = Lane { vendor, thread, say, ..Lane::default() };
            }
            self.verdict = None;
            if self.reply.is_none() && self.lane().say == Say::Task {
                self.current = 0;
            }
        }
        Self { generation, prompt_hash, ..self }
    }

    pub fn lane(&self) -> &Lane {
        &self.lanes[self.current]
    }

    fn lane_mut(&mut self) -> &mut Lane {
        &mut self.lanes[self.current]
    }

    /// `limit` gives the end of the last known usage limit of an alternative's account.
    pub fn next(&self, now: Millis, limit: impl Fn(usize) -> Option<Millis>) -> Next<'_> {
        match (&self.reply, &self.verdict, &self.flight) {
            (Some(reply), ..) => return Next::Judge(reply),
            (_, Some(failure), _) => return Next::Fail(failure.clone()),
            (.., Some(_)) => return Next::Attempt(self.current),
            _ => {}
        }
        // The current alternative comes first, as it may hold unfinished work.
        let open = || {
            let order = std::iter::once(self.current).chain(0..self.lanes.len());
            order.filter(|&lane| self.lanes[lane].given_up.is_none())
        };
        let limit = |lane| limit(lane).filter(|&until| until > now);
        let usable = || open().filter(|&lane| limit(lane).is_none());
        let healthy = usable().find(|&lane| !self.lanes[lane].outage.is_lasting());
        if let Some(lane) = healthy.or_else(|| usable().min_by_key(|&it| self.lanes[it].not_before))
        {
            let until = self.lanes[lane].not_before;
            return if until > now { Next::BackOff(until) } else { Next::Attempt(lane) };
        }
        match open().filter_map(|lane| Some((limit(lane)?, lane))).min() {
            Some((until, lane)) => Next::WaitForLimit { lane, until },
            None => Next::Fail(self.all_failures()),
        }
    }

    /// The last alternative's failure, with the messages of all.
    fn all_failures(&self) -> Failure {
        let failures = || self.lanes.iter().filter_map(|lane| lane.given_up.as_ref());
        let messages: Vec<_> = failures().map(|failure| failure.message.as_str()).collect();
        let kind = failures().next_back().map_or(FailureKind::Other, |failure| failure.kind);
        Failure::new(kind, messages.join("\n"))
    }

    /// Puts the thread of a named conversation, which other steps move on too, in place of the lane's own.
    pub fn adopt(&mut self, thread: Option<Thread>) {
        self.lane_mut().thread = thread;
    }

    /// An attempt on the current lane is about to start. `new_id` is for a new conversation.
    pub fn on_start(&mut self, new_id: Option<String>) -> Flight {
        if let Some(flight) = &self.flight {
            return flight.clone();
        }
        let lane = self.lane_mut();
        let conversation = match lane.thread.clone() {
            Some(Thread { id, tally }) => Conversation::Continue { id, tally },
            None => {
                lane.thread = new_id.clone().map(|id| Thread { id, tally: Tally::default() });
                if lane.say == Say::CarryOn {
                    lane.say = Say::Task;
                }
                Conversation::New { id: new_id }
            }
        };
        self.attempts += 1;
        let flight = Flight {
            conversation,
            usage: Usage::default(),
            has_worked: false,
            has_old_prompt: false,
        };
        self.flight.insert(flight).clone()
    }

    pub fn on_conversation(&mut self, id: String) {
        let lane = self.lane_mut();
        let tally = lane.thread.as_ref().map(|thread| thread.tally).unwrap_or_default();
        lane.thread = Some(Thread { id, tally });
    }

    /// The agent has said or done something.
    pub fn on_work(&mut self) {
        self.flight.iter_mut().for_each(|flight| flight.has_worked = true);
    }

    pub fn on_usage(&mut self, meter: Meter) {
        self.lane_mut().thread.iter_mut().for_each(|thread| thread.tally = meter.tally);
        if let Some(flight) = &mut self.flight {
            let more = excess(meter.usage, flight.usage);
            flight.usage = sum(flight.usage, more);
            flight.usage.estimated_usd = meter.usage.estimated_usd;
            self.usage = sum(self.usage, more);
        }
    }

    /// The attempt in flight died with the engine.
    pub fn on_crash(&mut self) {
        if self.end_flight().is_some() {
            self.cut_short();
        }
    }

    /// Ends the attempt in flight, whose estimate now counts.
    fn end_flight(&mut self) -> Option<Flight> {
        let flight = self.flight.take()?;
        let estimate = Usage { estimated_usd: flight.usage.estimated_usd, ..Usage::default() };
        self.usage = sum(self.usage, estimate);
        Some(flight)
    }

    fn cut_short(&mut self) {
        let lane = self.lane_mut();
        if lane.say == Say::Task {
            lane.say = Say::CarryOn;
        }
    }

    pub fn on_outcome(&mut self, outcome: Outcome, terms: Terms) -> Consequence {
        let is_confirmed = outcome.conversation_id.is_some();
        outcome.conversation_id.into_iter().for_each(|id| self.on_conversation(id));
        self.on_usage(outcome.spend);
        self.duration = self.duration.saturating_add(outcome.duration);
        let flight = self.end_flight();
        let failure = match outcome.result {
            Err(failure) => failure,
            Ok(_) if flight.as_ref().is_some_and(|flight| flight.has_old_prompt) => {
                self.lane_mut().say = Say::CarryOn;
                return Consequence::Outdated;
            }
            Ok(reply) => {
                self.turns = self.turns.saturating_add(reply.turns);
                self.denied.extend(reply.denied.iter().cloned());
                self.reply = Some(reply);
                self.lane_mut().outage.end();
                return Consequence::None;
            }
        };
        let was_new = flight.as_ref().is_some_and(|it| it.conversation.continued_id().is_none());
        let has_worked = flight.is_some_and(|Flight { usage, has_worked, .. }| {
            has_worked || usage.tokens() > 0 || usage.cost_usd.is_some_and(|cost| cost > 0.0)
        });
        if has_worked || (is_confirmed && failure.kind == FailureKind::Stopped) {
            self.cut_short();
        } else if was_new {
            self.lane_mut().thread = None;
        }
        let attempt = FailedAttempt { kind: failure.kind, has_worked, duration: outcome.duration };
        self.on_failure(failure, attempt, was_new, terms)
    }

    fn on_failure(
        &mut self,
        failure: Failure,
        attempt: FailedAttempt,
        was_new: bool,
        terms: Terms,
    ) -> Consequence {
        use FailureKind::*;
        let lane = self.lane_mut();
        match failure.kind {
            Stopped => return Consequence::Interrupted,
            Budget => return Consequence::Exhausted(failure.message),
            ConversationNotFound if !was_new => {
                lane.thread = None;
                return Consequence::StartingAfresh(failure.kind);
            }
            // The prompt alone is too long, so no other conversation would help.
            PromptTooLong if !terms.prompt_fits || (was_new && !attempt.has_worked) => {
                self.verdict = Some(failure);
            }
            // Continuing would fail in the same way for ever.
            PromptTooLong | Refused => {
                lane.thread = None;
                if !lane.has_replaced {
                    lane.has_replaced = true;
                    return Consequence::StartingAfresh(failure.kind);
                }
                self.verdict = Some(failure);
            }
            UsageLimit if lane.limits < MAX_USAGE_LIMITS => {
                let until = match failure.resets_at.map(|time| time.as_millisecond()) {
                    Some(time) if time > terms.now => time,
                    // The clocks disagree, so the limit should end soon.
                    Some(_) => after(terms.now, terms.retry.wait_after(lane.limits)),
                    None => after(terms.now, MAX_BACKOFF),
                };
                lane.limits += 1;
                return Consequence::LimitedUntil(until);
            }
            Transient | Idle => match lane.retry_after(attempt, terms.retry) {
                Some(wait) => lane.not_before = after(terms.now, wait),
                None => lane.given_up = Some(failure),
            },
            UsageLimit | Login | Billing | NotInstalled => {
                lane.given_up = Some(failure);
            }
            InvalidAnswer => self.on_rejected("it did not fit the schema", terms.repairs),
            ConversationNotFound | MaxTurns | Timeout | Settings | Other => {
                self.verdict = Some(failure)
            }
        }
        Consequence::None
    }

    /// The reply cannot be used, because of `fault`.
    pub fn on_rejected(&mut self, fault: &str, repairs: u32) {
        self.reply = None;
        let lane = self.lane_mut();
        lane.say = Say::Repair(fault.to_owned());
        if lane.repairs < repairs {
            lane.repairs += 1;
        } else {
            let message = format!(
                "{}'s answer cannot be used: {fault}. Explain it in the prompt, or raise `repairs` above {repairs}.",
                lane.vendor,
            );
            self.verdict = Some(Failure::new(FailureKind::InvalidAnswer, message));
        }
    }

    pub fn result(&self, reply: &Reply) -> AgentResult<Reply> {
        AgentResult {
            data: reply.clone(),
            output: reply.output.clone(),
            agent: self.lane().vendor.clone(),
            usage: self.usage,
            turns: self.turns,
            duration: self.duration,
            conversation_id: self.lane().thread.as_ref().map(|thread| thread.id.clone()),
            denied: self.denied.clone(),
        }
    }
}

impl Lane {
    /// The wait before its next attempt. `None` if there is to be none.
    fn retry_after(&mut self, attempt: FailedAttempt, policy: RetryPolicy) -> Option<Duration> {
        if attempt.kind == FailureKind::Transient && policy.retries.is_none() {
            return self.outage.on_failure(attempt, policy);
        }
        if self.retries >= policy.retries.unwrap_or(RETRIES) {
            return None;
        }
        self.retries += 1;
        Some(policy.wait_after(self.retries - 1))
    }
}

fn after(now: Millis, wait: Duration) -> Millis {
    now.saturating_add(wait.as_millis().try_into().unwrap_or(Millis::MAX))
}

#[cfg(test)]
mod tests;
