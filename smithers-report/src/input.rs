//! Values as people type them.

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde_json::Value;

/// A length of time with its units, such as `90s`, `1h30m` or `2w`. A day has 24 hours.
pub fn parse_duration(text: &str) -> Result<SignedDuration, jiff::Error> {
    text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours())
}

/// JSON, or else plain text. What only looks like JSON is a mistake, not text.
///
/// ```
/// use smithers_report::input::parse_value;
///
/// assert_eq!(parse_value("42").unwrap(), 42);
/// assert_eq!(parse_value("review").unwrap(), "review");
/// assert!(parse_value("[1, 2").is_err());
/// ```
pub fn parse_value(text: &str) -> Result<Value, InvalidJson> {
    match serde_json::from_str(text) {
        Err(_) if !text.trim_start().starts_with(['{', '[', '"']) => Ok(text.into()),
        parsed => parsed.map_err(InvalidJson),
    }
}

/// An answer to a question with this `schema`: the text itself, if text is what it wants.
pub fn parse_answer(text: &str, schema: &Value) -> Result<Value, InvalidJson> {
    if wants_text(schema) { Ok(text.into()) } else { parse_value(text) }
}

/// Whether an answer to `schema` is taken as it is typed.
pub fn wants_text(schema: &Value) -> bool {
    schema["type"] == "string"
}

/// Text that starts like JSON and is not.
#[derive(Debug, thiserror::Error)]
#[error("the value starts like JSON, but is not valid: {0}")]
pub struct InvalidJson(serde_json::Error);
