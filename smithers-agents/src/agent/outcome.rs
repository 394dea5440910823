//! How an attempt ends.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smithers_core::Halt;
use smithers_db::Timestamp;

use super::{Conversation, Meter, Request};

/// The end of an attempt. A failed one has a spend and a conversation too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The reply, or why there is none.
    pub result: Result<Reply, Failure>,
    /// What this attempt alone used.
    pub spend: Meter,
    /// The conversation, once the vendor has confirmed that it exists.
    pub conversation_id: Option<String>,
    /// How long the attempt took.
    pub duration: Duration,
}

impl Outcome {
    /// An attempt with this result, that spent nothing and has no conversation to continue.
    pub fn new(result: Result<Reply, Failure>) -> Self {
        Self { result, spend: Meter::default(), conversation_id: None, duration: Duration::ZERO }
    }

    /// An attempt that failed before anything started. A conversation that was to be continued
    /// still can be.
    pub fn refused(request: &Request, failure: Failure) -> Self {
        let mut outcome = Self::new(Err(failure)).with_spend(request.conversation.meter());
        outcome.conversation_id = request.conversation.continued_id().map(str::to_owned);
        outcome
    }

    /// Sets what it used. Count on from [`Conversation::meter`].
    #[must_use]
    pub fn with_spend(self, spend: Meter) -> Self {
        Self { spend, ..self }
    }

    /// Sets the conversation that a later attempt may continue.
    #[must_use]
    pub fn with_conversation(self, id: impl Into<String>) -> Self {
        Self { conversation_id: Some(id.into()), ..self }
    }

    /// Sets how long it took.
    #[must_use]
    pub fn with_duration(self, duration: Duration) -> Self {
        Self { duration, ..self }
    }

    /// The conversation for a following turn, retry or repair, if there is one to continue.
    pub fn continuation(&self) -> Option<Conversation> {
        if self.failure_kind() == Some(FailureKind::ConversationNotFound) {
            return None;
        }
        let id = self.conversation_id.clone()?;
        Some(Conversation::Continue { id, tally: self.spend.tally })
    }

    pub(crate) fn failure_kind(&self) -> Option<FailureKind> {
        self.result.as_ref().err().map(|failure| failure.kind)
    }
}

/// What an agent answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// Its final message.
    pub output: String,
    /// Its structured answer, where the vendor gives one apart from the text. Without one, a
    /// typed answer is read from `output`. The step checks either against the schema.
    pub structured: Option<Value>,
    /// The turns that it took, as the vendor counts them.
    pub turns: u32,
    /// The tool calls that were refused.
    pub denied: Vec<Denial>,
}

impl Reply {
    /// A reply of one turn, with this final message.
    pub fn new(output: impl Into<String>) -> Self {
        Self { output: output.into(), turns: 1, ..Self::default() }
    }

    /// Sets the structured answer.
    #[must_use]
    pub fn with_structured(self, answer: Value) -> Self {
        Self { structured: Some(answer), ..self }
    }
}

/// A tool call that the agent was not permitted to make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// The tool.
    pub tool: String,
    /// The input of the call.
    pub input: Value,
    /// The setting that would permit it, as a sentence for the terminal.
    pub remedy: String,
}

impl Denial {
    /// A refused call of `tool` with `input`. `remedy` says how to permit it.
    pub fn new(tool: impl Into<String>, input: Value, remedy: impl Into<String>) -> Self {
        Self { tool: tool.into(), input, remedy: remedy.into() }
    }
}

/// Why an attempt gave no reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The class, taken from the CLI's own error events and never from what the model wrote.
    pub kind: FailureKind,
    /// The cause and the remedy.
    pub message: String,
    /// When a [`FailureKind::UsageLimit`] ends, if the vendor said.
    pub resets_at: Option<Timestamp>,
    /// Whether a [`FailureKind::UsageLimit`] leaves the account's other models usable.
    #[serde(default)]
    pub is_model_limit: bool,
}

impl smithers_core::Cause for Failure {
    const NAME: &'static str = "agent";
}

impl Failure {
    /// A failure with no reset time.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), resets_at: None, is_model_limit: false }
    }

    /// Sets when a usage limit ends.
    #[must_use]
    pub fn with_reset(self, resets_at: Timestamp) -> Self {
        Self { resets_at: Some(resets_at), ..self }
    }

    /// A [`FailureKind::Settings`].
    pub fn settings(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Settings, message)
    }

    /// What `agent` reported, followed by the remedy for its kind. `login` says how to log in to
    /// this vendor.
    pub fn reported(kind: FailureKind, agent: &str, cause: &str, login: &str) -> Self {
        let remedy = match kind {
            FailureKind::Transient => "This usually passes; try again.",
            FailureKind::UsageLimit => "Wait for the limit to reset, or use another account.",
            FailureKind::Login => login,
            FailureKind::Billing => "Add credit to the account, or use another.",
            FailureKind::PromptTooLong => "Shorten the prompt, or start a new conversation.",
            FailureKind::Refused => "Reword the prompt, or use another model.",
            FailureKind::ConversationNotFound => "Start a new conversation.",
            FailureKind::MaxTurns => "Raise `max_turns`, or give it a smaller task.",
            FailureKind::Budget => "Raise the cost budget to go on.",
            FailureKind::InvalidAnswer => {
                "Simplify the answer's type, or explain it in the prompt."
            }
            FailureKind::Settings => "Correct the step's settings.",
            _ => "",
        };
        let message = format!("{agent} failed: {}. {remedy}", cause.trim().trim_end_matches('.'));
        Self::new(kind, message.trim_end())
    }

    /// Fails a step with this cause.
    pub(crate) fn to_halt(&self) -> Halt {
        let failure = smithers_core::Failure::caused_by(self);
        Halt::Failed(if self.kind.is_setup_fault() { failure.into_setup_fault() } else { failure })
    }
}

/// The class of a [`Failure`], which tells a caller what is worth trying next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// Overload, a network fault or a crash of the CLI. The same request may work later.
    Transient,
    /// The account's allowance is used up until [`Failure::resets_at`].
    UsageLimit,
    /// There is no login, or it was refused.
    Login,
    /// The account has no credit.
    Billing,
    /// The prompt or the conversation does not fit.
    PromptTooLong,
    /// The vendor's safeguards refused the conversation. They may accept a new one.
    Refused,
    /// The conversation cannot be continued, or its id cannot be used. A new one with a new id will
    /// work.
    ConversationNotFound,
    /// It reached `max_turns`.
    MaxTurns,
    /// It reached `max_cost_usd`.
    Budget,
    /// It reached `timeout`.
    Timeout,
    /// It reached `idle_timeout`.
    Idle,
    /// The CLI is not on `PATH`.
    NotInstalled,
    /// A stop was requested.
    Stopped,
    /// The vendor gave up on getting an answer that fits the schema. A repair turn may still work.
    InvalidAnswer,
    /// The request is wrong: a setting that cannot be honoured, a misspelt tool or model, an MCP
    /// server that is down.
    Settings,
    /// Anything else.
    Other,
}

impl FailureKind {
    /// Whether only the user can mend it.
    fn is_setup_fault(self) -> bool {
        matches!(self, Self::Settings | Self::NotInstalled | Self::Login | Self::Billing)
    }
}
