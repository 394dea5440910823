//! A fingerprint of a `for` item, by which a resume notices that its key now names another value.
//!
//! Items need no trait, so this uses what their type has: `Serialize`, or else `Debug`.

use std::fmt::Debug;
use std::hash::Hash;

use serde::Serialize;
use smithers_db::stable_hash;

/// The low bits of a fingerprint say how it was taken. Only those taken alike can be compared.
const METHOD_BITS: u32 = 3;

pub struct Item<'i, T>(pub &'i T);

/// An item as text, with the number of the method that gave it.
pub struct ItemText(Option<(u64, String)>);

pub trait SerializedItem {
    fn smithers_text(&self) -> ItemText;
}

impl<T: Serialize> SerializedItem for &&Item<'_, T> {
    fn smithers_text(&self) -> ItemText {
        ItemText(serde_json::to_string(self.0).ok().map(|json| (1, json)))
    }
}

pub trait DebugItem {
    fn smithers_text(&self) -> ItemText;
}

impl<T: Debug> DebugItem for &Item<'_, T> {
    fn smithers_text(&self) -> ItemText {
        ItemText(Some((2, format!("{:?}", self.0))))
    }
}

pub trait OpaqueItem {
    fn smithers_text(&self) -> ItemText {
        ItemText(None)
    }
}

impl<T> OpaqueItem for Item<'_, T> {}

/// A type that has `Hash` holds no `HashMap` or `HashSet`, whose order differs between processes.
pub trait OrderedItem {
    fn smithers_is_ordered(&self) -> bool {
        true
    }
}

impl<T: Hash> OrderedItem for &Item<'_, T> {}

pub trait UnorderedItem {
    fn smithers_is_ordered(&self) -> bool {
        false
    }
}

impl<T> UnorderedItem for Item<'_, T> {}

/// 0 if the item's type tells nothing.
pub fn fingerprint(text: ItemText, is_ordered: bool) -> i64 {
    let Some((method, text)) = text.0 else { return 0 };
    let hash = if is_ordered {
        stable_hash(&text)
    } else {
        // FNV is nearly linear in its last bytes, so two changes could cancel out in a plain sum.
        let members =
            text.split([',', '{', '}', '[', ']']).map(|member| stable_hash(member.trim()));
        members.map(|hash| stable_hash(&hash.to_string())).fold(0, u64::wrapping_add)
    };
    ((hash << METHOD_BITS) | (method << 1) | u64::from(is_ordered)).cast_signed()
}

/// Whether two fingerprints show that their items differ.
pub(crate) fn items_differ(old: i64, new: i64) -> bool {
    let method = |fingerprint: i64| fingerprint & ((1 << METHOD_BITS) - 1);
    method(old) == method(new) && old != new
}
