//! Guessing which variables and values are secrets, where nobody has said.

use std::path::Path;

/// How the names of variables that hold credentials end.
const CREDENTIAL_ENDINGS: &[&str] = &[
    "ACCESS_KEY",
    "APIKEY",
    "API_KEY",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATE_KEY",
    "SECRET",
    "SECRET_KEY",
    "TOKEN",
];

/// Endings that ordinary settings have too, as in `SORT_KEY`, so only a long value counts.
const AMBIGUOUS_ENDINGS: &[&str] = &["_CREDENTIALS", "_KEY", "_PASS", "_PAT"];
const HARMLESS_ENDINGS: &[&str] = &["CACHE_KEY", "PUBLIC_KEY"];
const MIN_AMBIGUOUS_BYTES: usize = 20;

/// Longer runs of letters are more often generated passwords than words.
const MAX_WORD_BYTES: usize = 14;
/// The longest number, and the longest phrase such as `not-needed`, that is taken for a setting.
const MAX_PHRASE_BYTES: usize = 11;

/// Whether a variable's name ends like a credential's, in any case.
pub fn names_a_credential(name: &str) -> bool {
    ends_with_any(name, CREDENTIAL_ENDINGS)
}

/// Whether a variable's name suggests that it holds a secret.
pub(crate) fn suggests_a_secret(name: &str, value: &str) -> bool {
    let is_ambiguous =
        ends_with_any(name, AMBIGUOUS_ENDINGS) && !ends_with_any(name, HARMLESS_ENDINGS);
    names_a_credential(name) || (is_ambiguous && value.len() >= MIN_AMBIGUOUS_BYTES)
}

/// Whether ordinary text may well hold `value`: it is a word, a short phrase or number, or a file's
/// path.
pub(crate) fn is_plain(value: &str) -> bool {
    let is_short = value.len() <= MAX_PHRASE_BYTES;
    let is_phrase = is_short && value.split(['-', '_', ' ']).all(is_word);
    let is_number = is_short && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_path = value.starts_with('/') && Path::new(value).exists();
    is_word(value) || is_phrase || is_number || is_path
}

/// Letters in one case, or with a capital first.
fn is_word(text: &str) -> bool {
    let Some((first, rest)) = text.as_bytes().split_first() else { return false };
    let is_lower = first.is_ascii_alphabetic() && rest.iter().all(u8::is_ascii_lowercase);
    let is_upper = text.bytes().all(|byte| byte.is_ascii_uppercase());
    text.len() <= MAX_WORD_BYTES && (is_lower || is_upper)
}

fn ends_with_any(name: &str, endings: &[&str]) -> bool {
    let name = name.to_ascii_uppercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use crate::Redactor;

    fn is_redacted(name: &str, value: &str) -> bool {
        let mut redactor = Redactor::default();
        redactor.add_variable(name, value);
        redactor.finds(value)
    }

    #[test]
    fn credentials_are_known_by_their_names() {
        for (name, value) in [
            ("GITHUB_TOKEN", "ghp_0123456789abcdef"),
            ("npm_config__authToken", "npm_0123456789"),
            ("PGPASSWORD", "password1"),
            ("SMTP_PASSWORD", "qwkzjxnvbmfhgtyd"),
            ("DB_PASSWORD", "xKfQpLmZ"),
            ("DISK_PASSPHRASE", "wrong horse battery"),
            ("AWS_SECRET_ACCESS_KEY", "/abcDEF0123/ghi"),
            ("STRIPE_KEY", "sk_test_0123456789abcdef"),
        ] {
            assert!(is_redacted(name, value), "{name}");
        }
    }

    #[test]
    fn settings_and_placeholders_are_not_secrets() {
        for (name, value) in [
            ("OPENAI_API_KEY", "placeholder"),
            ("OPENAI_API_KEY", "not-needed"),
            ("OPENAI_API_KEY", "sk-1234"),
            ("POSTGRES_PASSWORD", "Postgres"),
            ("SESSION_SECRET", "CHANGEME"),
            ("MAX_TOKEN", "10000000"),
            ("TLS_PRIVATE_KEY", env!("CARGO_MANIFEST_DIR")),
            ("SORT_KEY", "created_at_2"),
            ("BUILD_CACHE_KEY", "linux-0123456789abcdef"),
            ("TOKEN_FILE", "tokens/0123456789.txt"),
        ] {
            assert!(!is_redacted(name, value), "{name}={value}");
        }
    }
}
