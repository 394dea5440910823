//! What an agent is asked.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Failure, FailureKind, Meter, Settings, Tally};

/// One turn for an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The prompt, which is delivered byte for byte as text.
    pub prompt: String,
    /// The JSON Schema of the answer, if it is typed. Its root is always an object. Write it out
    /// with [`schema_text`](Self::schema_text).
    pub schema: Option<Value>,
    /// The conversation that the turn belongs to.
    pub conversation: Conversation,
    /// How the agent works.
    pub settings: Settings,
}

/// Whether a turn starts a conversation or continues one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conversation {
    /// A fresh context.
    New {
        /// From [`Agent::new_conversation_id`](super::Agent::new_conversation_id). Without it the
        /// vendor chooses.
        id: Option<String>,
    },
    /// The context of earlier attempts.
    Continue {
        /// The conversation.
        id: String,
        /// [`Meter::tally`] as its latest attempt left it. Without it, earlier spend would be
        /// counted again.
        tally: Tally,
    },
}

impl Default for Conversation {
    fn default() -> Self {
        Self::New { id: None }
    }
}

impl Conversation {
    /// The id, if it is known in advance.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::New { id } => id.as_deref(),
            Self::Continue { id, .. } => Some(id),
        }
    }

    pub(crate) fn continued_id(&self) -> Option<&str> {
        match self {
            Self::New { .. } => None,
            Self::Continue { id, .. } => Some(id),
        }
    }

    /// The spend of an attempt in this conversation before it has used anything.
    pub fn meter(&self) -> Meter {
        match self {
            Self::New { .. } => Meter::default(),
            Self::Continue { tally, .. } => Meter::continuing(*tally),
        }
    }
}

impl Request {
    /// A new conversation with the default settings.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }

    /// The [`schema`](Self::schema) as JSON text, with fields in their declared order, which is
    /// the order in which the model should write them. A [`Value`] prints them sorted.
    pub fn schema_text(&self) -> Option<String> {
        self.schema.as_ref().map(crate::schema::to_text)
    }

    /// The part of [`Agent::check`](super::Agent::check) that holds for every vendor.
    pub fn check(&self) -> Result<(), Failure> {
        let settings = &self.settings;
        if self.prompt.trim().is_empty() {
            return Err(Failure::settings("the prompt is empty; give the agent something to do"));
        }
        if settings.max_turns == Some(0) {
            return Err(Failure::settings("`max_turns` is 0; make it 1 or more"));
        }
        if settings.read_only
            && (settings.allowed_tools.is_some() || settings.dangerously_skip_permissions)
        {
            return Err(Failure::settings(
                "`read_only` cannot be combined with `allowed_tools` or \
                 `dangerously_skip_permissions`; remove one",
            ));
        }
        if let Some(schema) = &self.schema {
            crate::schema::check_patterns(schema).map_err(Failure::settings)?;
        }
        if settings.max_cost_usd.is_some_and(|left| left.is_nan() || left <= 0.0) {
            return Err(Failure::new(
                FailureKind::Budget,
                "nothing is left of the cost budget; raise it to go on",
            ));
        }
        Ok(())
    }
}
