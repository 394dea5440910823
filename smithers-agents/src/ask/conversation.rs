//! One conversation over several steps.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smithers_core::Halt;
use smithers_core::engine::{Fact, Step};
use tokio::sync::OwnedMutexGuard;

use crate::agent::Tally;
use crate::facts;

/// A vendor's conversation that can be continued, and how much of its usage has been counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ConversationRef {
    pub id: String,
    pub tally: Tally,
}

/// A conversation that steps continue through their `conversation` prop. See
/// [`create_conversation`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NamedConversation {
    name: String,
    /// The node that created it.
    owner: Option<i64>,
}

/// Creates a conversation that lasts across steps and restarts. Each fresh mount of the component
/// gets a new one.
///
/// Steps that share it take turns, even in a `<Parallel>`. Each vendor has its own memory of it.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use {smithers_agents::*, smithers_core::*};
/// # fn _f() -> Workflow {
/// let author = create_conversation("author");
/// workflow! {
///     <Claude conversation={author}>"Write the parser."</Claude>
///     <Claude conversation={author}>"Now document what you wrote."</Claude>
/// }
/// # }
/// # fn main() {}
/// ```
pub fn create_conversation(name: &str) -> NamedConversation {
    NamedConversation { name: name.to_owned(), owner: Step::current().map(|step| step.id()) }
}

/// The lock of each conversation that a step is using or waiting for.
#[derive(Default)]
struct Locks(Mutex<HashMap<NamedConversation, Weak<tokio::sync::Mutex<()>>>>);

impl Locks {
    fn of(&self, conversation: &NamedConversation) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let known = locks.entry(conversation.clone()).or_default();
        let lock = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&lock);
        lock
    }
}

impl NamedConversation {
    fn fact(&self, vendor: &str) -> Fact<(String, Option<ConversationRef>)> {
        facts::conversation(self.owner.unwrap_or_default(), vendor, &self.name)
    }

    /// Waits until no other step is using it.
    pub(super) async fn lock(&self, step: &Step) -> Result<OwnedMutexGuard<()>, Halt> {
        let lock = step.run_local::<Locks>().of(self);
        step.unless_interrupted(lock.lock_owned()).await
    }

    /// The conversation that `vendor` has under this name, if it has one yet.
    pub(super) fn load(&self, step: &Step, vendor: &str) -> Result<Option<ConversationRef>, Halt> {
        let Some((execution, conversation)) = step.recall_shared(self.fact(vendor))? else {
            return Ok(None);
        };
        if execution == step.execution_id() {
            return Ok(conversation);
        }
        // This is a fork. The vendor's conversation holds what was said after the point that the
        // fork went back to, and the original execution may still continue it.
        self.store(step, vendor, None)?;
        step.lasting_notice(format!("the conversation `{}` starts afresh in this fork", self.name));
        Ok(None)
    }

    pub(super) fn store(
        &self,
        step: &Step,
        vendor: &str,
        conversation: Option<&ConversationRef>,
    ) -> Result<(), Halt> {
        let execution = step.execution_id().to_owned();
        step.remember_shared(self.fact(vendor), &(execution, conversation.cloned()))
    }
}
