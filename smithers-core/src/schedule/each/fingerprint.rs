//! A fingerprint of a `for` item, by which a resume notices that its key now names another value.
//!
//! Items need no trait, so this uses what their type has: `Serialize`, or else `Debug`. The macro
//! calls the method on `&&&Item`, and method resolution picks the first of the three traits that fits.

use std::fmt::Debug;

use serde::Serialize;
use smithers_db::engine::stable_hash;
use smithers_db::json;

/// The low bits of a fingerprint say how it was taken. Only those taken alike can be compared.
const METHOD_BITS: u32 = 2;
const BY_SERIALIZE: u64 = 1;
const BY_DEBUG: u64 = 2;

/// An item, for one of the three traits to be chosen on.
pub struct Item<'i, T>(pub &'i T);

pub trait SerializedItem {
    fn smithers_fingerprint(&self) -> i64;
}

impl<T: Serialize> SerializedItem for &&Item<'_, T> {
    fn smithers_fingerprint(&self) -> i64 {
        json::encode(self.0).map_or(0, |json| fingerprint(&json.to_string(), BY_SERIALIZE))
    }
}

pub trait DebugItem {
    fn smithers_fingerprint(&self) -> i64;
}

impl<T: Debug> DebugItem for &Item<'_, T> {
    fn smithers_fingerprint(&self) -> i64 {
        fingerprint(&format!("{:?}", self.0), BY_DEBUG)
    }
}

pub trait OpaqueItem {
    /// 0, as the item's type tells nothing.
    fn smithers_fingerprint(&self) -> i64 {
        0
    }
}

impl<T> OpaqueItem for Item<'_, T> {}

fn fingerprint(text: &str, method: u64) -> i64 {
    ((stable_hash(&with_braces_sorted(text)) << METHOD_BITS) | method).cast_signed()
}

/// Whether two fingerprints show that their items differ.
pub(super) fn items_differ(old: i64, new: i64) -> bool {
    let method = |fingerprint: i64| fingerprint & ((1 << METHOD_BITS) - 1);
    method(old) == method(new) && old != new
}

/// Sorts the members between each pair of braces, since a `HashMap` or a `HashSet` lists its own in
/// another order in each process. Those of lists and tuples keep their order.
fn with_braces_sorted(text: &str) -> String {
    // For each bracket that is open: its members so far, and the text that was before it.
    let mut open: Vec<(Vec<String>, String)> = Vec::new();
    let mut member = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => copy_quoted(&mut characters, &mut member),
            '{' | '[' | '(' => open.push((Vec::new(), std::mem::take(&mut member))),
            ',' if let Some((members, _)) = open.last_mut() => {
                members.push(std::mem::take(&mut member));
            }
            '}' | ']' | ')' if let Some((mut members, before)) = open.pop() => {
                members.push(member);
                if character == '}' {
                    members.sort_unstable();
                }
                member = format!("{before}({})", members.join(","));
            }
            ' ' => {}
            _ => member.push(character),
        }
    }
    // A `Debug` that is written by hand need not close its brackets.
    for (members, before) in open {
        member.push_str(&before);
        member.extend(members);
    }
    member
}

/// Copies a string whose opening quote has been read.
fn copy_quoted(characters: &mut std::str::Chars<'_>, copy: &mut String) {
    while let Some(character) = characters.next() {
        copy.push(character);
        match character {
            '\\' => copy.extend(characters.next()),
            '"' => return,
            _ => {}
        }
    }
}
