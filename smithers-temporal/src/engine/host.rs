//! Which worker has a conversation.

use serde::{Deserialize, Serialize};

/// The worker and the checkout that a conversation ran in. They are appended to the vendor's id for
/// the conversation, so that they are stored wherever that is.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ConversationHost {
    pub worker: String,
    /// Agents remember paths, so every turn gets a checkout of this name.
    #[serde(rename = "place")]
    pub checkout: String,
}

impl ConversationHost {
    pub fn append_to(&self, id: &mut String) {
        *id += &format!("@{}/{}", self.worker, self.checkout);
    }

    pub fn strip_from(id: &mut String) -> Option<Self> {
        let (own, rest) = id.rsplit_once('@')?;
        let (worker, checkout) = rest.split_once('/')?;
        let host = Self { worker: worker.into(), checkout: checkout.into() };
        id.truncate(own.len());
        Some(host)
    }
}
