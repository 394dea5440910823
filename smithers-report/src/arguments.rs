//! Editing a stored command line, without the parser of the program that it is for.
//!
//! A long flag is written as `--name`, `--name VALUE` or `--name=VALUE`. Nothing after `--` is one.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

/// A long flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flag<'a> {
    /// Its name, with the dashes.
    pub name: &'a str,
    takes_value: bool,
}

/// One use of a flag in a command line.
struct Occurrence<'w> {
    /// The one or two words that it takes up.
    words: Range<usize>,
    value: Option<&'w OsStr>,
}

impl<'a> Flag<'a> {
    /// A flag that stands alone.
    pub const fn switch(name: &'a str) -> Self {
        Self { name, takes_value: false }
    }

    /// A flag that has a value.
    pub const fn with_value(name: &'a str) -> Self {
        Self { name, takes_value: true }
    }

    /// The flags in `words`. One is taken to have a value unless another flag, or nothing, follows.
    pub fn all_in(words: &'a [OsString]) -> Vec<Self> {
        let is_flag = |word: &OsString| word.as_bytes().starts_with(b"--");
        let mut flags = Vec::new();
        for (index, word) in before_separator(words).iter().enumerate() {
            let (name, value) = split_value(word);
            if is_flag(word)
                && let Some(name) = name.to_str()
            {
                let value_follows = words.get(index + 1).is_some_and(|next| !is_flag(next));
                flags.push(Self { name, takes_value: value.is_some() || value_follows });
            }
        }
        flags
    }

    /// The value of its first use in `words`.
    pub fn value_in(self, words: &[OsString]) -> Option<&OsStr> {
        self.find_in(words)?.value
    }

    /// Removes its first use from `words` and gives the value, if it has one there.
    pub fn take_from(self, words: &mut Vec<OsString>) -> Option<OsString> {
        let found = self.find_in(words)?;
        let value = found.value?.to_owned();
        words.drain(found.words);
        Some(value)
    }

    /// Removes each use of it from `words`, value included.
    pub fn remove_from(self, words: &mut Vec<OsString>) {
        while let Some(found) = self.find_in(words) {
            words.drain(found.words);
        }
    }

    fn find_in(self, words: &[OsString]) -> Option<Occurrence<'_>> {
        let words = before_separator(words);
        let index = words.iter().position(|word| split_value(word).0 == self.name)?;
        let (_, value) = split_value(&words[index]);
        if self.takes_value
            && value.is_none()
            && let Some(next) = words.get(index + 1)
        {
            return Some(Occurrence { words: index..index + 2, value: Some(next) });
        }
        Some(Occurrence { words: index..index + 1, value })
    }
}

fn before_separator(words: &[OsString]) -> &[OsString] {
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    &words[..end]
}

/// Splits `--name=value` at its first `=`.
fn split_value(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let bytes = word.as_bytes();
    match bytes.iter().position(|&byte| byte == b'=') {
        Some(at) => (OsStr::from_bytes(&bytes[..at]), Some(OsStr::from_bytes(&bytes[at + 1..]))),
        None => (word, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn a_given_flag_replaces_the_stored_one_and_its_value() {
        for (stored, given, left) in [
            ("--max-cost 5 --goal x", "--max-cost 9", "--goal x"),
            ("--max-cost=5 file", "--max-cost 9", "file"),
            ("--quiet file --timeout 1h", "--quiet --timeout=2h", "file"),
            ("--tag a --tags b --tag=c", "--tag d", "--tags b"),
            ("a -- --quiet", "--quiet", "a -- --quiet"),
        ] {
            let mut stored = words(stored);
            for flag in Flag::all_in(&words(given)) {
                flag.remove_from(&mut stored);
            }
            assert_eq!(stored, words(left));
        }
    }

    #[test]
    fn a_flag_is_taken_out_only_with_its_value() {
        let database = Flag::with_value("--db");
        for line in ["--db a=b --quiet", "--quiet --db=a=b"] {
            let mut line = words(line);
            assert_eq!(database.take_from(&mut line), Some("a=b".into()));
            assert_eq!(line, ["--quiet"]);
        }
        let mut line = words("--quiet --db");
        assert_eq!(database.take_from(&mut line), None);
        assert_eq!(line, ["--quiet", "--db"]);
    }
}
