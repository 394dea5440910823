//! What a mock answers.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

/// The answer to one model call. Each successful one uses 100 input, 300 cached input and 50 output tokens.
#[derive(Clone, Debug)]
pub struct Response {
    pub(crate) body: Body,
    pub(crate) delay: Duration,
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    Text { text: String, stop_reason: &'static str },
    Tool { name: String, input: Value },
    Data(Value),
    Error { status: u16, error: Value, is_retryable: bool },
    UsageLimit(SystemTime),
}

impl Response {
    /// A final message.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Body::Text { text: text.into(), stop_reason: "end_turn" })
    }

    /// A message that the output limit cut off. Claude Code asks for the rest.
    pub fn cut_off(text: impl Into<String>) -> Self {
        Self::new(Body::Text { text: text.into(), stop_reason: "max_tokens" })
    }

    /// The end of the model's context window.
    pub fn context_full() -> Self {
        Self::new(Body::Text { text: "…".into(), stop_reason: "model_context_window_exceeded" })
    }

    /// A tool call, such as Claude Code's `Write` with `file_path` and `content`, or Codex's `exec_command` with `cmd`.
    pub fn tool(name: impl Into<String>, input: Value) -> Self {
        Self::new(Body::Tool { name: name.into(), input })
    }

    /// A typed answer, in the form that the asking CLI expects.
    pub fn data(value: Value) -> Self {
        Self::new(Body::Data(value))
    }

    /// An HTTP error, such as `error(401, "authentication_error", "invalid key")`, which the CLI may retry.
    pub fn error(status: u16, kind: &str, message: &str) -> Self {
        Self::new(Body::Error {
            status,
            error: json!({"type": kind, "message": message}),
            is_retryable: true,
        })
    }

    /// A server error that Claude Code is told not to retry.
    pub fn outage(message: &str) -> Self {
        Self::new(Body::Error {
            status: 500,
            error: json!({"type": "api_error", "message": message}),
            is_retryable: false,
        })
    }

    /// A subscription's usage limit. Claude Code recognises it only under
    /// [`Sandbox::claude_subscription_env`](crate::Sandbox::claude_subscription_env).
    pub fn usage_limit(resets_at: SystemTime) -> Self {
        Self::new(Body::UsageLimit(resets_at))
    }

    /// Answers only after this long.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    fn new(body: Body) -> Self {
        Self { body, delay: Duration::ZERO }
    }
}
