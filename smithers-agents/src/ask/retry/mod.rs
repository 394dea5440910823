//! The state machine of one agent step: what has happened, and what to do next. It does no I/O.
//!
//! The state is stored after every change, so its serde names are part of the database's format.

mod alternative;
mod backoff;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smithers_db::Millis;

pub(super) use self::alternative::{AlternativeState, PromptKind};
pub(super) use self::backoff::Backoff;
use self::backoff::FailedAttempt;
use super::{AgentResult, ConversationRef};
use crate::agent::{
    Conversation, Denial, Failure, FailureKind, Meter, Outcome, Reply, Tally, Usage,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RetryState {
    /// The step's generation, which grows when a resume reopens it after a failure.
    generation: u32,
    prompt_hash: u64,
    #[serde(rename = "lanes")]
    alternatives: Vec<AlternativeState>,
    /// The index of the alternative that made the latest attempt, or is about to make one.
    pub current: usize,
    /// The number of the latest attempt.
    pub attempts: u32,
    #[serde(rename = "flight")]
    in_flight: Option<InFlight>,
    /// A reply that has not been rejected.
    reply: Option<Reply>,
    /// What the step fails with.
    #[serde(rename = "verdict")]
    failure: Option<Failure>,
    // Totals over all attempts, for the step's result.
    usage: Usage,
    turns: u32,
    duration: Duration,
    denied: Vec<Denial>,
}

/// An attempt whose outcome is not known yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct InFlight {
    pub conversation: Conversation,
    /// Its spend so far. All but the estimate is in the step's total already.
    pub usage: Usage,
    has_worked: bool,
    /// Whether the prompt has been edited since it began, while it ran on another machine.
    #[serde(default)]
    has_old_prompt: bool,
    /// The ids of the user's notes that its prompt holds.
    #[serde(default)]
    pub notes: Vec<i64>,
}

/// What the decision about a failed attempt needs from outside.
#[derive(Clone, Copy)]
pub(crate) struct RetryContext {
    /// The author's own count. Without one, an outage is waited out.
    pub retries: Option<u32>,
    pub repairs: u32,
    pub backoff: Backoff,
    /// Whether the prompt by itself is within the vendor's limit.
    pub prompt_fits: bool,
    pub now: Millis,
}

/// What the step does next. An alternative is given by its index.
#[derive(Debug, PartialEq)]
pub(crate) enum Next<'a> {
    Validate(&'a Reply),
    Attempt(usize),
    BackOff(Millis),
    WaitForLimit { alternative: usize, until: Millis },
    Fail(Failure),
}

/// What an outcome means for the rest of the run.
#[derive(Debug, PartialEq)]
pub(crate) enum Consequence {
    None,
    Interrupted,
    Exhausted(String),
    /// The account or its model has a usage limit, which other steps should wait for too.
    LimitedUntil(Millis),
    /// The conversation was dropped after a failure of this kind, which the user should hear of.
    NewConversation(FailureKind),
    /// The reply answers a prompt that has since been edited.
    Outdated,
}

impl RetryState {
    /// Fits a stored state, or the default one, to the program as it is now.
    pub fn resume(mut self, vendors: &[&str], generation: u32, prompt_hash: u64) -> Self {
        let is_reopened = generation != self.generation;
        let is_edited = prompt_hash != self.prompt_hash;
        let stored_vendors = self.alternatives.iter().map(|alternative| &*alternative.vendor);
        let has_other_vendors = !stored_vendors.eq(vendors.iter().copied());

        if is_edited {
            self.forget_answers_to_old_prompt();
        }
        if has_other_vendors || (is_reopened && is_edited) {
            self.end_attempt();
            self.alternatives = vendors.iter().copied().map(AlternativeState::new).collect();
            self.current = 0;
        }
        if is_reopened {
            for alternative in &mut self.alternatives {
                alternative.reset_counts();
            }
            self.failure = None;
            let has_unfinished_work =
                self.reply.is_some() || self.alternative().next_prompt != PromptKind::Task;
            if !has_unfinished_work {
                self.current = 0;
            }
        }
        Self { generation, prompt_hash, ..self }
    }

    /// A reply, a repair or a running attempt would answer the prompt as it was before an edit.
    fn forget_answers_to_old_prompt(&mut self) {
        if self.reply.take().is_some() {
            self.alternative_mut().next_prompt = PromptKind::Continue;
        }
        for alternative in &mut self.alternatives {
            if matches!(alternative.next_prompt, PromptKind::Repair(_)) {
                alternative.next_prompt = PromptKind::Continue;
            }
        }
        if let Some(attempt) = &mut self.in_flight {
            attempt.has_old_prompt = true;
        }
    }

    /// The current alternative.
    pub fn alternative(&self) -> &AlternativeState {
        &self.alternatives[self.current]
    }

    fn alternative_mut(&mut self) -> &mut AlternativeState {
        &mut self.alternatives[self.current]
    }

    /// `limited_until` gives the end of the last known usage limit that holds for an alternative.
    pub fn next(&self, now: Millis, limited_until: impl Fn(usize) -> Option<Millis>) -> Next<'_> {
        if let Some(reply) = &self.reply {
            return Next::Validate(reply);
        }
        if let Some(failure) = &self.failure {
            return Next::Fail(failure.clone());
        }
        if self.in_flight.is_some() {
            return Next::Attempt(self.current);
        }

        let mut usable = Vec::new();
        let mut limited = Vec::new();
        // The current alternative comes first, as it may hold unfinished work.
        let others = (0..self.alternatives.len()).filter(|&index| index != self.current);
        for index in std::iter::once(self.current).chain(others) {
            if self.alternatives[index].given_up.is_some() {
                continue;
            }
            match limited_until(index) {
                Some(until) if until > now => limited.push((until, index)),
                _ => usable.push(index),
            }
        }

        if let Some(index) = self.choose(&usable) {
            let until = self.alternatives[index].not_before;
            return if until > now { Next::BackOff(until) } else { Next::Attempt(index) };
        }
        match limited.into_iter().min() {
            Some((until, alternative)) => Next::WaitForLimit { alternative, until },
            None => Next::Fail(self.all_failures()),
        }
    }

    /// The first of `usable` that has no lasting outage, or else the one that is due soonest.
    fn choose(&self, usable: &[usize]) -> Option<usize> {
        for &index in usable {
            if !self.alternatives[index].outage.is_lasting() {
                return Some(index);
            }
        }
        usable.iter().copied().min_by_key(|&index| self.alternatives[index].not_before)
    }

    /// A failure of the last alternative's kind, with the messages of all.
    fn all_failures(&self) -> Failure {
        let mut kind = FailureKind::Other;
        let mut messages = Vec::new();
        for alternative in &self.alternatives {
            if let Some(failure) = &alternative.given_up {
                kind = failure.kind;
                messages.push(failure.message.as_str());
            }
        }
        Failure::new(kind, messages.join("\n"))
    }

    /// Has the current alternative go on from where other steps left a named conversation.
    pub fn set_conversation(&mut self, conversation: Option<ConversationRef>) {
        self.alternative_mut().conversation = conversation;
    }

    /// An attempt of the current alternative is about to start, or to be attached to. `new_id` is
    /// used if it needs a new conversation. It tells those of `notes` that its conversation lacks.
    pub fn on_start(&mut self, new_id: Option<String>, notes: &[i64]) -> InFlight {
        if let Some(attempt) = &self.in_flight {
            return attempt.clone();
        }
        let alternative = self.alternative_mut();
        let conversation = match alternative.conversation.clone() {
            Some(ConversationRef { id, tally }) => Conversation::Continue { id, tally },
            None => {
                alternative.conversation =
                    new_id.clone().map(|id| ConversationRef { id, tally: Tally::default() });
                // A new conversation has no turn to continue.
                if alternative.next_prompt == PromptKind::Continue {
                    alternative.next_prompt = PromptKind::Task;
                }
                alternative.told.clear();
                Conversation::New { id: new_id }
            }
        };
        let attempt = InFlight {
            conversation,
            usage: Usage::default(),
            has_worked: false,
            has_old_prompt: false,
            notes: notes.iter().copied().filter(|id| !alternative.told.contains(id)).collect(),
        };
        self.attempts += 1;
        self.in_flight = Some(attempt.clone());
        attempt
    }

    /// The vendor has confirmed the conversation, under this id.
    pub fn on_conversation(&mut self, id: String) {
        match &mut self.alternative_mut().conversation {
            Some(conversation) => conversation.id = id,
            none => *none = Some(ConversationRef { id, tally: Tally::default() }),
        }
    }

    /// The agent has called a tool.
    pub fn on_work(&mut self) {
        if let Some(attempt) = &mut self.in_flight {
            attempt.has_worked = true;
        }
        self.on_prompt_read();
    }

    /// The model has answered, which is the first proof that the vendor has stored the prompt.
    fn on_prompt_read(&mut self) {
        let Some(attempt) = &self.in_flight else { return };
        let told = &mut self.alternatives[self.current].told;
        for id in &attempt.notes {
            if !told.contains(id) {
                told.push(*id);
            }
        }
    }

    pub fn on_usage(&mut self, meter: Meter) {
        if let Some(conversation) = &mut self.alternative_mut().conversation {
            conversation.tally = meter.tally;
        }
        if let Some(attempt) = &mut self.in_flight {
            let more = meter.usage.excess_over(attempt.usage);
            attempt.usage += more;
            attempt.usage.estimated_usd = meter.usage.estimated_usd;
            self.usage += more;
            if more.tokens() > 0 {
                self.on_prompt_read();
            }
        }
    }

    /// The attempt in flight, if there is one, died with the engine.
    pub fn on_crash(&mut self) {
        if self.end_attempt().is_some() {
            self.alternative_mut().on_cut_short();
        }
    }

    /// Ends the attempt in flight, whose estimate now counts.
    fn end_attempt(&mut self) -> Option<InFlight> {
        let attempt = self.in_flight.take()?;
        let estimate = Usage { estimated_usd: attempt.usage.estimated_usd, ..Usage::default() };
        self.usage += estimate;
        Some(attempt)
    }

    pub fn on_outcome(&mut self, outcome: Outcome, context: RetryContext) -> Consequence {
        let conversation_exists = outcome.conversation_id.is_some();
        if let Some(id) = outcome.conversation_id {
            self.on_conversation(id);
        }
        self.on_usage(outcome.spend);
        if outcome.result.is_ok() {
            self.on_prompt_read();
        }
        self.duration = self.duration.saturating_add(outcome.duration);
        let Some(ended) = self.end_attempt() else { return Consequence::None };
        let failure = match outcome.result {
            Ok(reply) => return self.on_reply(reply, &ended),
            Err(failure) => failure,
        };

        let has_spent = ended.usage.tokens() > 0 || ended.usage.cost_usd > Some(0.0);
        let attempt = FailedAttempt {
            has_worked: ended.has_worked || has_spent,
            was_new: ended.conversation.continued_id().is_none(),
            duration: outcome.duration,
        };
        let alternative = self.alternative_mut();
        if attempt.has_worked || (conversation_exists && failure.kind == FailureKind::Stopped) {
            alternative.on_cut_short();
        } else if attempt.was_new {
            // It holds no work, and the vendor may not even have stored it.
            alternative.conversation = None;
        }
        match alternative.on_failure(failure, attempt, context) {
            Ok(consequence) => consequence,
            Err(failure) => {
                self.failure = Some(failure);
                Consequence::None
            }
        }
    }

    fn on_reply(&mut self, reply: Reply, attempt: &InFlight) -> Consequence {
        self.turns = self.turns.saturating_add(reply.turns);
        self.denied.extend(reply.denied.iter().cloned());
        self.alternative_mut().outage.end();
        if attempt.has_old_prompt {
            self.alternative_mut().next_prompt = PromptKind::Continue;
            return Consequence::Outdated;
        }
        self.reply = Some(reply);
        Consequence::None
    }

    /// The reply was written before the user's latest note, so the agent is to go on.
    pub fn on_stale_reply(&mut self) {
        self.reply = None;
        self.alternative_mut().next_prompt = PromptKind::Continue;
    }

    /// The reply cannot be used, because of `fault`.
    pub fn on_rejected(&mut self, fault: &str, max_repairs: u32) {
        self.reply = None;
        if let Err(failure) = self.alternative_mut().ask_for_repair(fault, max_repairs) {
            self.failure = Some(failure);
        }
    }

    /// The step's result, if `reply` is accepted.
    pub fn result(&self, reply: &Reply) -> AgentResult<Reply> {
        let alternative = self.alternative();
        AgentResult {
            changes: Default::default(),
            data: reply.clone(),
            output: reply.output.clone(),
            agent: alternative.vendor.clone(),
            usage: self.usage,
            turns: self.turns,
            duration: self.duration,
            conversation_id: alternative.conversation.as_ref().map(|it| it.id.clone()),
            denied: self.denied.clone(),
        }
    }
}

#[cfg(test)]
mod tests;
