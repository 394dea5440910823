//! What a step has tried with one of its alternatives, and what each kind of failure leads to.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smithers_db::Millis;

use super::backoff::{FailedAttempt, Outage};
use super::{Consequence, RetryContext};
use crate::agent::{Failure, FailureKind};
use crate::ask::ConversationRef;
use crate::limits::{MAX_BACKOFF, MAX_USAGE_LIMITS, RETRIES};

/// What the next attempt tells the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum PromptKind {
    /// The author's prompt, as it is.
    #[default]
    Task,
    /// That its last turn was cut short, and the prompt again.
    #[serde(rename = "CarryOn")]
    Continue,
    /// That its answer cannot be used, for this reason.
    Repair(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AlternativeState {
    pub vendor: String,
    /// The conversation that its next attempt continues.
    #[serde(rename = "thread")]
    pub conversation: Option<ConversationRef>,
    #[serde(rename = "say")]
    pub next_prompt: PromptKind,
    retries: u32,
    repairs: u32,
    #[serde(rename = "limits")]
    usage_limits: u32,
    /// When its backoff ends.
    pub(super) not_before: Millis,
    /// Why it is not tried again. The step goes on if it has another alternative.
    pub(super) given_up: Option<Failure>,
    #[serde(default)]
    pub(super) outage: Outage,
    /// Whether a conversation that could not go on has been replaced already.
    #[serde(default)]
    has_replaced: bool,
    /// The ids of the user's notes that its conversation holds.
    #[serde(default)]
    pub told: Vec<i64>,
}

impl AlternativeState {
    pub(super) fn new(vendor: &str) -> Self {
        Self { vendor: vendor.to_owned(), ..Self::default() }
    }

    /// Forgets its failures, and keeps its conversation.
    pub(super) fn reset_counts(&mut self) {
        let Self { vendor, conversation, next_prompt, told, .. } = std::mem::take(self);
        *self = Self { vendor, conversation, next_prompt, told, ..Self::default() };
    }

    /// Its attempt ended part of the way through the task.
    pub(super) fn on_cut_short(&mut self) {
        if self.next_prompt == PromptKind::Task {
            self.next_prompt = PromptKind::Continue;
        }
    }

    /// Counts a failure. An error fails the whole step, whatever alternatives are left.
    pub(super) fn on_failure(
        &mut self,
        failure: Failure,
        attempt: FailedAttempt,
        context: RetryContext,
    ) -> Result<Consequence, Failure> {
        use FailureKind::*;
        match failure.kind {
            Stopped => Ok(Consequence::Interrupted),
            Budget => Ok(Consequence::Exhausted(failure.message)),
            ConversationNotFound if !attempt.was_new => {
                self.conversation = None;
                Ok(Consequence::NewConversation(failure.kind))
            }
            // The prompt alone is too long, so no other conversation would help.
            PromptTooLong if !context.prompt_fits || (attempt.was_new && !attempt.has_worked) => {
                Err(failure)
            }
            // Continuing this conversation would fail in the same way for ever.
            PromptTooLong | Refused => {
                self.conversation = None;
                if self.has_replaced {
                    return Err(failure);
                }
                self.has_replaced = true;
                Ok(Consequence::NewConversation(failure.kind))
            }
            UsageLimit if self.usage_limits < MAX_USAGE_LIMITS => {
                Ok(Consequence::LimitedUntil(self.on_usage_limit(&failure, context)))
            }
            Transient | Idle => {
                match self.wait_before_retry(failure.kind, attempt, context) {
                    Some(wait) => self.not_before = after(context.now, wait),
                    None => self.given_up = Some(failure),
                }
                Ok(Consequence::None)
            }
            UsageLimit | Login | Billing | NotInstalled => {
                self.given_up = Some(failure);
                Ok(Consequence::None)
            }
            InvalidAnswer => {
                self.ask_for_repair("it did not fit the schema", context.repairs)?;
                Ok(Consequence::None)
            }
            ConversationNotFound | MaxTurns | Timeout | Settings | Other => Err(failure),
        }
    }

    /// Has the next attempt correct an answer. It fails once `max_repairs` have not helped.
    pub(super) fn ask_for_repair(&mut self, fault: &str, max_repairs: u32) -> Result<(), Failure> {
        self.next_prompt = PromptKind::Repair(fault.to_owned());
        if self.repairs >= max_repairs {
            let message = format!(
                "{}'s answer cannot be used: {fault}. Explain it in the prompt, or raise \
                 `repairs` above {max_repairs}.",
                self.vendor,
            );
            return Err(Failure::new(FailureKind::InvalidAnswer, message));
        }
        self.repairs += 1;
        Ok(())
    }

    /// Counts a usage limit, and gives the time at which to try again.
    fn on_usage_limit(&mut self, failure: &Failure, context: RetryContext) -> Millis {
        let until = match failure.resets_at.map(|time| time.as_millisecond()) {
            Some(time) if time > context.now => time,
            // By this machine's clock it has reset already, so it should soon by the vendor's.
            Some(_) => after(context.now, context.backoff.wait_after(self.usage_limits)),
            None => after(context.now, MAX_BACKOFF),
        };
        self.usage_limits += 1;
        until
    }

    /// Counts a failure that usually passes. `None` if there is to be no retry.
    fn wait_before_retry(
        &mut self,
        kind: FailureKind,
        attempt: FailedAttempt,
        context: RetryContext,
    ) -> Option<Duration> {
        if kind == FailureKind::Transient && context.retries.is_none() {
            return self.outage.on_failure(attempt, context.backoff);
        }
        if self.retries >= context.retries.unwrap_or(RETRIES) {
            return None;
        }
        let wait = context.backoff.wait_after(self.retries);
        self.retries += 1;
        Some(wait)
    }
}

fn after(now: Millis, wait: Duration) -> Millis {
    now.saturating_add(wait.as_millis().try_into().unwrap_or(Millis::MAX))
}
