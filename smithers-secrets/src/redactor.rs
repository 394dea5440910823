//! A set of secrets.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::StreamRedactor;
use crate::recognize::{is_plain, suggests_a_secret};

/// What stands in a secret's place.
pub const REDACTED: &str = "[redacted]";
/// The shortest secret. Redacting shorter ones would mangle ordinary output.
pub const MIN_SECRET_BYTES: usize = 8;

/// Secrets to replace with [`REDACTED`], as they are or as JSON spells them. Cheap to clone.
#[derive(Clone, Default)]
pub struct Redactor {
    pub(crate) spellings: Arc<BTreeSet<String>>,
}

/// A value was too short to be treated as a secret.
#[derive(Debug, thiserror::Error)]
#[error(
    "a secret needs at least {MIN_SECRET_BYTES} bytes, or redacting it would mangle other \
     output; use a longer one"
)]
pub struct SecretTooShort;

impl Redactor {
    /// The result of [`add_variable`](Self::add_variable) for this process's whole environment.
    pub fn from_env() -> Self {
        let mut redactor = Self::default();
        for (name, value) in std::env::vars_os() {
            redactor.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        redactor
    }

    /// Adds a value that is known to be secret. White space around it does not count.
    pub fn add(&mut self, value: &str) -> Result<(), SecretTooShort> {
        let value = value.trim();
        if value.len() < MIN_SECRET_BYTES {
            return Err(SecretTooShort);
        }
        let escaped = json_escaped(value);
        let spellings = Arc::make_mut(&mut self.spellings);
        for once in [ascii_escaped(&escaped), escaped.replace('/', "\\/"), escaped] {
            // JSON that a tool prints is escaped a second time in the agent's own output.
            spellings.insert(json_escaped(&once));
            spellings.insert(once);
        }
        spellings.insert(value.to_owned());
        Ok(())
    }

    /// Adds a credential, unless it is short or plain, as the placeholder for a service that needs
    /// no key is.
    pub fn add_credential(&mut self, value: &str) {
        if !is_plain(value.trim()) {
            let _ = self.add(value);
        }
    }

    /// Adds a variable's value as a credential, if its name ends like a credential's.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        if suggests_a_secret(name, value) {
            self.add_credential(value);
        }
    }

    /// Adds everything that `other` holds.
    pub fn extend(&mut self, other: &Self) {
        if !other.spellings.is_subset(&self.spellings) {
            Arc::make_mut(&mut self.spellings).extend(other.spellings.iter().cloned());
        }
    }

    /// Whether `text` holds a secret.
    pub fn finds(&self, text: &str) -> bool {
        self.spellings.iter().any(|spelling| text.contains(spelling.as_str()))
    }

    /// Replaces every secret in `text`.
    pub fn redact(&self, text: &mut String) {
        if self.finds(text) {
            let clean = StreamRedactor::new(self.clone()).feed(text.as_bytes(), true);
            *text = String::from_utf8_lossy(&clean).into_owned();
        }
    }

    /// Replaces every secret in the strings and keys of `value`.
    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact(text),
            Value::Array(items) => {
                for item in items {
                    self.redact_json(item);
                }
            }
            Value::Object(fields) => {
                for (mut key, mut field) in std::mem::take(fields) {
                    self.redact(&mut key);
                    self.redact_json(&mut field);
                    fields.insert(key, field);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn ascii_escaped(text: &str) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => escaped.push(byte.into()),
            _ => escaped.push_str(&format!("\\u{unit:04x}")),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_spellings_are_redacted() {
        let mut redactor = Redactor::default();
        redactor.add("pä/ss\"word\n2\r\n").unwrap();
        for spelling in [
            "pä/ss\"word\n2",
            r#"pä/ss\"word\n2"#,
            r#"p\u00e4/ss\"word\n2"#,
            r#"pä\/ss\"word\n2"#,
            r#"pä/ss\\\"word\\n2"#,
        ] {
            let mut text = format!("<{spelling}>");
            redactor.redact(&mut text);
            assert_eq!(text, "<[redacted]>");
        }
        assert!(redactor.add("short").is_err());
    }
}
