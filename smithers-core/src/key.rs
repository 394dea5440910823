//! What identifies an item of a `for`, or an entry of a store's map.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A value that names something, the same way in every process.
///
/// Strings, integers and paths are keys, and so are pairs and triples of keys. Implement it for
/// your own id types. Different values must give different text.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot identify an item of a `for`",
    label = "not a string, an integer or a path",
    note = "name each item with a key: `for ticket in tickets key ticket.id {{ … }}`"
)]
pub trait Key {
    /// The text that stands for this value in paths and in the journal.
    fn key(&self) -> String;
}

macro_rules! displayed_keys {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Key for $type {
            fn key(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

displayed_keys!(str, String, Cow<'_, str>, char, bool);
displayed_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

#[diagnostic::do_not_recommend]
impl Key for Path {
    fn key(&self) -> String {
        // A lossy conversion would give two paths one key.
        self.to_str().map_or_else(|| format!("{self:?}"), str::to_owned)
    }
}

#[diagnostic::do_not_recommend]
impl Key for PathBuf {
    fn key(&self) -> String {
        self.as_path().key()
    }
}

macro_rules! pointer_keys {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: Key + ?Sized> Key for $pointer {
            fn key(&self) -> String {
                K::key(self)
            }
        }
    )*};
}

pointer_keys!(&K, Box<K>, Arc<K>);

fn join(parts: &[String]) -> String {
    let escaped: Vec<_> =
        parts.iter().map(|p| p.replace('\\', "\\\\").replace(',', "\\,")).collect();
    escaped.join(",")
}

#[diagnostic::do_not_recommend]
impl<A: Key, B: Key> Key for (A, B) {
    fn key(&self) -> String {
        join(&[self.0.key(), self.1.key()])
    }
}

#[diagnostic::do_not_recommend]
impl<A: Key, B: Key, C: Key> Key for (A, B, C) {
    fn key(&self) -> String {
        join(&[self.0.key(), self.1.key(), self.2.key()])
    }
}
