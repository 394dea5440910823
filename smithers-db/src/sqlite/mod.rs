//! Getting statements to SQLite: files, formats, connections and the threads that own them.

mod connection;
mod file;
mod migrate;
mod script;
mod shared;
mod slot;
mod worker;

pub(crate) use connection::{Connection, SMALLEST_CHUNK};
pub(crate) use script::{Arguments, Insert, args};
pub(crate) use shared::SharedDb;
pub(crate) use slot::{ExecutionNo, seq_of};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Whether opening may create the database.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OpenMode {
    Create,
    Existing,
}

/// An enum that is stored as its place in a list.
pub(crate) trait SqlEnum: Copy + PartialEq + 'static {
    /// The order is part of the format: add at the end only.
    const ALL: &[Self];

    fn code(self) -> i64 {
        Self::ALL.iter().take_while(|&&other| other != self).count() as i64
    }

    fn from_code(code: u32) -> Result<Self> {
        let unknown = || Error::damaged(format!("`{}` ({code})", std::any::type_name::<Self>()));
        Self::ALL.get(code as usize).copied().ok_or_else(unknown)
    }
}

/// The text of a JSON column.
pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("this crate's types have only text keys")
}

/// The value of a JSON column.
pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    let mut parser = serde_json::Deserializer::from_str(text);
    // Whatever could be written must be readable, however deep edits have made it.
    parser.disable_recursion_limit();
    T::deserialize(&mut parser).map_err(|error| Error::damaged(format!("JSON value ({error})")))
}
