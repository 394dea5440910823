//! The ids of conversations.

use uuid::Uuid;
use uuid::fmt::Hyphenated;

/// A random UUID.
pub(crate) fn uuid() -> String {
    Uuid::new_v4().hyphenated().to_string()
}

/// Whether `text` is a UUID in the hyphenated form, which is the one that the CLIs take.
pub(crate) fn is_uuid(text: &str) -> bool {
    text.parse::<Hyphenated>().is_ok()
}
