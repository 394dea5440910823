//! Classifying the errors of model APIs, which reach us as a message and at best an HTTP status.

use serde_json::Value;

use crate::agent::FailureKind;
use crate::json::text;

/// The protocol's code for an agent that has no login.
const AUTHENTICATION_REQUIRED: i64 = -32000;

/// These say more than the status does. The first kind with a phrase in the message wins.
const PHRASES: &[(FailureKind, &[&str])] = &[
    (FailureKind::Billing, &["credit balance", "insufficient_quota", "insufficient balance"]),
    (
        FailureKind::PromptTooLong,
        &[
            "context window",
            "context_length_exceeded",
            "context_limit",
            "contextoverflow",
            "exceeds the maximum number of tokens",
            "prompt is too long",
        ],
    ),
    (FailureKind::UsageLimit, &["quota", "usage limit"]),
    (FailureKind::Login, &["api key", "api_key_invalid", "authentication", "providerautherror"]),
];

/// Faults that have no status, since no answer came.
const TRANSIENT_PHRASES: &[&str] = &[
    "connect",
    "database is locked",
    "eai_again",
    "econn",
    "enotfound",
    "fetch failed",
    "overloaded",
    "rate limit",
    "rate_limit",
    "socket",
    "timed out",
];

#[derive(Clone)]
pub(super) struct ApiError {
    pub status: Option<u64>,
    pub message: String,
}

impl ApiError {
    /// Reads the `error` of a JSON-RPC response, whose code is a status for some agents.
    pub fn from_response(error: &Value) -> Self {
        let status = match error["code"].as_i64() {
            Some(AUTHENTICATION_REQUIRED) => Some(401),
            _ => error["code"].as_u64(),
        };
        let mut message = error["message"].as_str().unwrap_or("it gave no reason").to_owned();
        let data = &error["data"];
        for detail in [text(data), text(&data["details"]), text(&data["errorName"])] {
            if !detail.is_empty() {
                message.push_str(&format!(" ({detail})"));
            }
        }
        Self { status, message }
    }
}

pub(super) fn kind_of(error: &ApiError) -> FailureKind {
    if matches!(error.status, Some(501..600)) {
        return FailureKind::Transient;
    }
    let message = error.message.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    for (kind, phrases) in PHRASES {
        if mentions(phrases) {
            return *kind;
        }
    }
    match error.status {
        Some(401 | 403) => FailureKind::Login,
        Some(402) => FailureKind::Billing,
        Some(404) => FailureKind::Settings,
        Some(413) => FailureKind::PromptTooLong,
        Some(408 | 429 | 500) => FailureKind::Transient,
        None if mentions(TRANSIENT_PHRASES) => FailureKind::Transient,
        _ => FailureKind::Other,
    }
}
