//! Recognises the secrets in an environment, and redacts them from text and streams.
//!
//! The engine and the supervision of processes both need this, and neither knows the other.

mod recognize;
mod redactor;
mod stream;

pub use recognize::names_a_credential;
pub use redactor::{MIN_SECRET_BYTES, REDACTED, Redactor, SecretTooShort};
pub use stream::StreamRedactor;
