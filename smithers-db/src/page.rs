//! Reading long lists in parts.

/// A part of a list: how many items, and which one they follow.
///
/// A page starts from an item rather than an offset, so it costs the same anywhere in the list,
/// and new items do not shift it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Page {
    pub(crate) limit: u32,
    pub(crate) after: Option<i64>,
}

impl Page {
    /// The whole list.
    pub const ALL: Self = Self::first(u32::MAX);

    /// At most `limit` items from the start of the list.
    pub const fn first(limit: u32) -> Self {
        Self { limit, after: None }
    }

    /// Starts after the last item of the page before, named by its
    /// [`id`](crate::Transition::id), [`index`](crate::TranscriptEntry::index) or
    /// [`number`](crate::Execution::number).
    #[must_use]
    pub const fn after(self, item: i64) -> Self {
        Self { after: Some(item), ..self }
    }
}
