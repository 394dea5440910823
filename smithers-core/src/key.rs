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

    /// The value whose key is `key`. With this, an item that has started is finished after a resume
    /// even if it has left the iterable. It is boxed so that `str` and `Path` can give one.
    fn from_key(key: &str) -> Option<Box<Self>> {
        _ = key;
        None
    }
}

macro_rules! displayed_keys {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Key for $type {
            fn key(&self) -> String {
                self.to_string()
            }

            fn from_key(key: &str) -> Option<Box<Self>> {
                key.parse().ok().map(Box::new)
            }
        }
    )*};
}

displayed_keys!(String, char, bool);
displayed_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

#[diagnostic::do_not_recommend]
impl Key for str {
    fn key(&self) -> String {
        self.to_owned()
    }

    fn from_key(key: &str) -> Option<Box<Self>> {
        Some(key.into())
    }
}

#[diagnostic::do_not_recommend]
impl Key for Cow<'_, str> {
    fn key(&self) -> String {
        self.to_string()
    }

    fn from_key(key: &str) -> Option<Box<Self>> {
        Some(Box::new(Cow::Owned(key.to_owned())))
    }
}

#[diagnostic::do_not_recommend]
impl Key for Path {
    fn key(&self) -> String {
        // A lossy conversion would give two paths one key.
        self.to_str().map_or_else(|| format!("{self:?}"), str::to_owned)
    }

    fn from_key(key: &str) -> Option<Box<Self>> {
        let may_be_escaped = key.starts_with('"') && key.contains("\\x");
        (!may_be_escaped).then(|| Path::new(key).into())
    }
}

#[diagnostic::do_not_recommend]
impl Key for PathBuf {
    fn key(&self) -> String {
        self.as_path().key()
    }

    fn from_key(key: &str) -> Option<Box<Self>> {
        Some(Box::new(Path::from_key(key)?.into()))
    }
}

macro_rules! pointer_keys {
    ($($pointer:ty: $from_box:expr),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: Key + ?Sized> Key for $pointer {
            fn key(&self) -> String {
                K::key(self)
            }

            fn from_key(key: &str) -> Option<Box<Self>> {
                K::from_key(key).map($from_box).map(Box::new)
            }
        }
    )*};
}

// A reference has no owner to borrow from, so its value is leaked: once for each item and resume.
pointer_keys!(&K: |value| &*Box::leak(value), Box<K>: |value| value, Arc<K>: Arc::from);

fn join(parts: &[String]) -> String {
    let escaped: Vec<_> =
        parts.iter().map(|p| p.replace('\\', "\\\\").replace(',', "\\,")).collect();
    escaped.join(",")
}

fn split<const N: usize>(key: &str) -> Option<[String; N]> {
    let mut parts = vec![String::new()];
    let mut characters = key.chars();
    while let Some(character) = characters.next() {
        match character {
            ',' => parts.push(String::new()),
            '\\' => parts.last_mut()?.push(characters.next()?),
            _ => parts.last_mut()?.push(character),
        }
    }
    parts.try_into().ok()
}

#[diagnostic::do_not_recommend]
impl<A: Key, B: Key> Key for (A, B) {
    fn key(&self) -> String {
        join(&[self.0.key(), self.1.key()])
    }

    fn from_key(key: &str) -> Option<Box<Self>> {
        let [a, b] = split(key)?;
        Some(Box::new((*A::from_key(&a)?, *B::from_key(&b)?)))
    }
}

#[diagnostic::do_not_recommend]
impl<A: Key, B: Key, C: Key> Key for (A, B, C) {
    fn key(&self) -> String {
        join(&[self.0.key(), self.1.key(), self.2.key()])
    }

    fn from_key(key: &str) -> Option<Box<Self>> {
        let [a, b, c] = split(key)?;
        Some(Box::new((*A::from_key(&a)?, *B::from_key(&b)?, *C::from_key(&c)?)))
    }
}
