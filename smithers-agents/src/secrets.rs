//! Keeping credentials out of output, and out of processes that have no use for them.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::sync::Arc;

use memchr::memmem;

use crate::limits::MIN_SECRET_BYTES;
use crate::process::Env;
use crate::{claude, codex, json};

/// What stands in a secret's place.
pub const REDACTED: &str = "[redacted]";

/// Values to redact from the output of processes, and variables that they must not inherit. Cheap to clone.
///
/// ```
/// let mut secrets = smithers_agents::Secrets::default();
/// secrets.add("hunter2\"hunter2")?;
/// assert_eq!(secrets.redact(r#"{"password":"hunter2\"hunter2"}"#), r#"{"password":"[redacted]"}"#);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Default)]
pub struct Secrets {
    spellings: Arc<BTreeSet<String>>,
    variables: Arc<BTreeSet<String>>,
}

/// A value was too short to be treated as a secret.
#[derive(Debug, thiserror::Error)]
#[error(
    "a secret needs at least {MIN_SECRET_BYTES} bytes, or redacting it would mangle other output; use a longer one"
)]
pub struct SecretTooShort;

impl Secrets {
    /// The credentials of Claude Code and Codex in this process's environment. [`Secrets::default`] holds none.
    pub fn from_env() -> Self {
        let mut secrets = Self::default();
        secrets.add_credentials(claude::CREDENTIALS, &Env::default());
        secrets.add_credentials(codex::CREDENTIALS, &Env::default());
        secrets
    }

    /// Marks a value as secret. White space around it does not count.
    pub fn add(&mut self, value: &str) -> Result<(), SecretTooShort> {
        let value = value.trim();
        if value.len() < MIN_SECRET_BYTES {
            return Err(SecretTooShort);
        }
        // JSON that a tool prints is escaped a second time in the agent's own output.
        let once = [
            json::escaped(value),
            ascii_escaped(&json::escaped(value)),
            json::escaped(value).replace('/', "\\/"),
        ];
        let spellings = Arc::make_mut(&mut self.spellings);
        spellings.extend(once.iter().map(|spelling| json::escaped(spelling)));
        spellings.extend(once);
        spellings.insert(value.to_owned());
        Ok(())
    }

    /// Takes in everything that `other` holds.
    pub(crate) fn extend(&mut self, other: &Self) {
        Arc::make_mut(&mut self.spellings).extend(other.spellings.iter().cloned());
        Arc::make_mut(&mut self.variables).extend(other.variables.iter().cloned());
    }

    /// Withholds `variables` from processes, and redacts the values that they have under `env`.
    pub fn add_credentials(&mut self, variables: &[&str], env: &Env) {
        for &variable in variables {
            Arc::make_mut(&mut self.variables).insert(variable.to_owned());
            if let Some(value) = env.get(variable) {
                // A short value is a placeholder for a gateway that needs no key.
                let _ = self.add(&value);
            }
        }
    }

    /// The variables that a [`Process`](crate::process::Process) does not inherit unless it asks for them.
    pub fn withheld_variables(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(String::as_str)
    }

    /// `text` with every secret replaced by [`REDACTED`].
    pub fn redact(&self, text: &str) -> String {
        String::from_utf8_lossy(&Redactor::new(self.clone()).feed(text.as_bytes(), true))
            .into_owned()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").field("variables", &self.variables).finish_non_exhaustive()
    }
}

fn ascii_escaped(text: &str) -> String {
    text.encode_utf16().fold(String::new(), |mut escaped, unit| {
        let _ = match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => escaped.write_char(byte.into()),
            _ => write!(escaped, "\\u{unit:04x}"),
        };
        escaped
    })
}

/// Redacts a stream, with the same result wherever it is cut into chunks.
pub(crate) struct Redactor {
    secrets: Secrets,
    /// The end of the stream so far, which may be the start of a secret.
    held: Vec<u8>,
    /// How much of `held` belongs to a secret that was already replaced.
    covered: usize,
}

impl Redactor {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, held: Vec::new(), covered: 0 }
    }

    pub fn feed(&mut self, chunk: &[u8], is_last: bool) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        let text = self.held.as_slice();
        let mut settled = text.len();
        let mut found = Vec::new();
        for secret in self.secrets.spellings.iter().map(String::as_bytes) {
            let finder = memmem::Finder::new(secret);
            let mut from = 0;
            while let Some(start) = finder.find(&text[from..]).map(|at| from + at) {
                found.push((start, start + secret.len()));
                from = start + 1;
            }
            if !is_last {
                let earliest = (text.len() + 1).saturating_sub(secret.len());
                settled = (earliest..settled)
                    .find(|&at| secret.starts_with(&text[at..]))
                    .unwrap_or(settled);
            }
        }
        found.sort_unstable();

        let mut clean = Vec::with_capacity(settled);
        let mut cursor = self.covered;
        for (start, end) in found.into_iter().filter(|&(start, _)| start < settled) {
            if start >= cursor {
                clean.extend_from_slice(&text[cursor..start]);
                clean.extend_from_slice(REDACTED.as_bytes());
            }
            cursor = cursor.max(end);
        }
        clean.extend_from_slice(&text[cursor.min(settled)..settled]);
        self.covered = cursor.saturating_sub(settled);
        self.held.drain(..settled);
        clean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_spellings_are_redacted() {
        let mut secrets = Secrets::default();
        secrets.add("pä/ss\"word\n2\r\n").unwrap();
        for text in [
            "pä/ss\"word\n2",
            r#"pä/ss\"word\n2"#,
            r#"p\u00e4/ss\"word\n2"#,
            r#"pä\/ss\"word\n2"#,
            r#"pä/ss\\\"word\\n2"#,
        ] {
            assert_eq!(secrets.redact(&format!("<{text}>")), "<[redacted]>");
        }
        assert!(secrets.add("short").is_err());
    }

    #[test]
    fn chunk_borders_change_nothing() {
        let values = ["abababab", "ababababcc", "ccaabbcc"];
        let mut secrets = Secrets::default();
        values.iter().for_each(|value| secrets.add(value).unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..12)
                .map(|_| random.choice(["ab", "abab", "cc", "aabb", " ", "abababab"]).unwrap())
                .collect();
            let mut redactor = Redactor::new(secrets.clone());
            let mut clean: Vec<u8> = text
                .as_bytes()
                .chunks(random.usize(1..12))
                .flat_map(|c| redactor.feed(c, false))
                .collect();
            clean.extend(redactor.feed(&[], true));
            let clean = String::from_utf8(clean).unwrap();
            assert_eq!(clean, secrets.redact(&text), "{text}");
            assert!(values.iter().all(|value| !clean.contains(value)), "{clean}");
        }
    }
}
