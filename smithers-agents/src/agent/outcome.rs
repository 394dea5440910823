//! How an attempt ends.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smithers_db::Timestamp;

use super::{Conversation, Meter, Request};

/// The end of an attempt. A failed one has a spend and a conversation too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The reply, or why there is none.
    pub result: Result<Reply, Failure>,
    /// What this attempt alone used.
    pub spend: Meter,
    /// The conversation, once the vendor has confirmed that it exists.
    pub conversation_id: Option<String>,
    /// How long the attempt took.
    pub duration: Duration,
    /// Which turn of a script it used up, for [`ScriptedAgent::mark_used`](crate::script::ScriptedAgent::mark_used).
    pub script_turn: Option<usize>,
}

impl Outcome {
    /// An attempt that failed before anything started. A conversation that was to be continued still can be.
    pub fn refused(request: &Request, failure: Failure) -> Self {
        let conversation_id = request.conversation.continued_id().map(str::to_owned);
        let spend = request.conversation.meter();
        Self {
            result: Err(failure),
            spend,
            conversation_id,
            duration: Duration::ZERO,
            script_turn: None,
        }
    }

    /// The conversation for a following turn, retry or repair, if there is one to continue.
    pub fn continuation(&self) -> Option<Conversation> {
        let is_lost = self
            .result
            .as_ref()
            .is_err_and(|failure| failure.kind == FailureKind::ConversationNotFound);
        let id = self.conversation_id.clone().filter(|_| !is_lost)?;
        Some(Conversation::Continue { id, tally: self.spend.tally })
    }
}

/// What an agent answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// Its final message.
    pub output: String,
    /// Its structured answer, where the vendor gives one apart from the text. It may be missing or wrong even though
    /// a schema was sent: use [`AnswerSchema::read`](crate::schema::AnswerSchema::read).
    pub structured: Option<Value>,
    /// The turns that it took, as the vendor counts them.
    pub turns: u32,
    /// The tool calls that were refused.
    pub denied: Vec<Denial>,
}

/// A tool call that the agent was not permitted to make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    /// The tool.
    pub tool: String,
    /// The input of the call.
    pub input: Value,
    /// The setting that would permit it, as a sentence for the terminal.
    pub remedy: String,
}

/// Why an attempt gave no reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The class, taken from the CLI's own error events and never from what the model wrote.
    pub kind: FailureKind,
    /// The cause and the remedy.
    pub message: String,
    /// When a [`FailureKind::UsageLimit`] ends, if the vendor said.
    pub resets_at: Option<Timestamp>,
}

impl smithers_core::Cause for Failure {
    const NAME: &'static str = "agent";
}

impl Failure {
    /// A failure with no reset time.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), resets_at: None }
    }

    /// A [`FailureKind::Settings`].
    pub fn settings(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Settings, message)
    }

    /// What `agent` reported, followed by the remedy for its kind. `login` says how to log in to this vendor.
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
    /// The conversation cannot be continued, or its id cannot be used. A new one with a new id will work.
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
    /// The request is wrong: a setting that cannot be honoured, a misspelt tool or model, an MCP server that is down.
    Settings,
    /// Anything else.
    Other,
}

impl FailureKind {
    /// Whether only the user can mend it.
    pub(crate) fn is_setup_fault(self) -> bool {
        matches!(self, Self::Settings | Self::NotInstalled | Self::Login | Self::Billing)
    }
}
