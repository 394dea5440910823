//! Values as JSON, such that they come back exactly.
//!
//! The shapes are `serde_json`'s, with one addition. `serde_json` writes `Some(())`, `Some(None)`
//! and `None` all as `null`; here a `Some` that would be lost is written as `{"$some": …}`.
//! What JSON cannot hold is refused rather than altered.
//!
//! ```
//! use smithers_db::json::{decode, encode};
//!
//! let nested: Option<Option<u8>> = Some(None);
//! assert_eq!(decode::<Option<Option<u8>>>(&encode(&nested)?)?, nested);
//! assert!(encode(&f64::NAN).is_err());
//! # Ok::<(), smithers_db::json::Error>(())
//! ```

mod decode;
pub(crate) mod edit;
mod encode;

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[doc(hidden)]
pub use self::edit::{Edit, Op, Segment};

const SOME: &str = "$some";

/// Why a value could not be encoded or decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<str>);

impl Error {
    fn new(message: impl Display) -> Self {
        Self(message.to_string().into())
    }
}

impl serde::ser::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

/// Turns `value` into JSON.
///
/// This refuses NaN and the infinities, integers beyond 64 bits, a key that occurs twice or is not
/// text, an integer or a boolean, and nesting more than 100 deep.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Value, Error> {
    value.serialize(encode::Encoder::default())
}

/// The inverse of [`encode()`].
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, Error> {
    decode_borrowed(value)
}

/// [`decode()`] for a type that may borrow its text.
pub fn decode_borrowed<'v, T: Deserialize<'v>>(value: &'v Value) -> Result<T, Error> {
    T::deserialize(decode::Decoder(value))
}

/// What `encode(&Some(x))` gives, from `encode(&x)`.
pub fn some(content: Value) -> Value {
    if content.is_null() || wrapped(&content).is_some() { tagged(SOME, content) } else { content }
}

/// The content of a `{"$some": …}`.
fn wrapped(value: &Value) -> Option<&Value> {
    value.as_object().filter(|fields| fields.len() == 1)?.get(SOME)
}

fn tagged(tag: &str, content: Value) -> Value {
    Value::Object([(tag.to_owned(), content)].into_iter().collect())
}
