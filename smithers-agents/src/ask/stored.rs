//! Keeping a step's retry state in the journal.

use smithers_core::Halt;
use smithers_core::engine::Step;

use super::{NamedConversation, RetryState};
use crate::facts;

/// A retry state that is stored at every change, along with the step's named conversation.
pub(super) struct StoredRetryState<'a> {
    pub step: &'a Step,
    pub state: RetryState,
    pub conversation: Option<&'a NamedConversation>,
}

/// The state that an earlier process left, or that of a step which has not begun.
pub(super) fn load(step: &Step) -> Result<RetryState, Halt> {
    Ok(step.recall(facts::retry_state(step.execution_id()))?.unwrap_or_default())
}

impl StoredRetryState<'_> {
    /// Makes the alternative at `index` the current one.
    pub fn select(&mut self, index: usize) -> Result<(), Halt> {
        self.state.current = index;
        if let Some(named) = self.conversation {
            let conversation = named.load(self.step, &self.state.alternative().vendor)?;
            self.state.set_conversation(conversation);
        }
        Ok(())
    }

    pub fn change<T>(&mut self, change: impl FnOnce(&mut RetryState) -> T) -> Result<T, Halt> {
        let value = change(&mut self.state);
        if let Some(named) = self.conversation {
            let alternative = self.state.alternative();
            named.store(self.step, &alternative.vendor, alternative.conversation.as_ref())?;
        }
        self.step.remember(facts::retry_state(self.step.execution_id()), &self.state)?;
        Ok(value)
    }
}
