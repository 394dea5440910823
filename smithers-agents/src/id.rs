//! Random identifiers.

use std::hash::{BuildHasher, RandomState};

/// A version 4 UUID. `RandomState` is seeded by the operating system, so processes started together differ.
pub(crate) fn uuid() -> String {
    let [high, low] = [0, 1].map(|half| RandomState::new().hash_one(half));
    let high = high & !0xf000 | 0x4000;
    let low = low >> 2 | 1 << 63;
    let hex = format!("{high:016x}{low:016x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub(crate) fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
