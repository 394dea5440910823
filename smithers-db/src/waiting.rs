//! What an open [`NodeKind::Wait`](crate::engine::NodeKind::Wait) row holds as its detail.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Millis;
use crate::engine::now;

/// What a step is waiting for. It is stored, so operators can see it and a resume keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    /// A few words, such as `usage limit`.
    pub reason: String,
    /// When the wait ends by itself, in milliseconds since the Unix epoch.
    pub until: Option<Millis>,
    /// What a person is being asked.
    pub question: Option<Question>,
}

/// A question that is answered through the inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Question {
    /// The answer is `{"approved": bool, "note": string or null}`.
    Approval {
        /// What is to be approved.
        prompt: String,
    },
    /// The answer is any JSON that fits the schema.
    Answer {
        /// What is being asked.
        prompt: String,
        /// The JSON Schema of the answer.
        schema: Value,
    },
}

impl Waiting {
    /// A wait that ends after `duration`.
    pub fn lasting(reason: impl Into<String>, duration: Duration) -> Self {
        let length = Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX);
        Self { reason: reason.into(), until: Some(now().saturating_add(length)), question: None }
    }
}

impl Question {
    /// What the person is asked.
    pub fn prompt(&self) -> &str {
        let (Self::Approval { prompt } | Self::Answer { prompt, .. }) = self;
        prompt
    }
}
