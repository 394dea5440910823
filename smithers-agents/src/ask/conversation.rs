//! One conversation over several steps.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smithers_core::Halt;
use smithers_core::engine::{Fact, Step};
use tokio::sync::OwnedMutexGuard;

use super::course::Thread;
use crate::facts;

/// A conversation that steps continue through their `conversation` prop. See [`create_conversation`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NamedConversation {
    name: String,
    /// The node that created it.
    owner: Option<i64>,
}

/// Creates a conversation that lasts across steps and restarts. Each fresh mount of the component gets a new one.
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

/// The conversations that steps are using or waiting for.
#[derive(Default)]
struct Floors(Mutex<HashMap<NamedConversation, Weak<tokio::sync::Mutex<()>>>>);

impl NamedConversation {
    fn fact(&self, vendor: &str) -> Fact<(String, Option<Thread>)> {
        facts::conversation(self.owner.unwrap_or_default(), vendor, &self.name)
    }

    /// Waits until no other step is using it.
    pub(super) async fn take_floor(&self, step: &Step) -> Result<OwnedMutexGuard<()>, Halt> {
        let floor = {
            let floors = step.run_local::<Floors>();
            let mut floors = floors.0.lock();
            floors.retain(|_, floor| floor.strong_count() > 0);
            let known = floors.entry(self.clone()).or_default();
            let floor = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&floor);
            floor
        };
        step.unless_interrupted(floor.lock_owned()).await
    }

    pub(super) fn load(&self, step: &Step, vendor: &str) -> Result<Option<Thread>, Halt> {
        let Some((execution, thread)) = step.recall_shared(self.fact(vendor))? else {
            return Ok(None);
        };
        if execution == step.execution_id() {
            return Ok(thread);
        }
        // The vendor's copy holds what was said after the fork, and still serves the original.
        self.store(step, vendor, None)?;
        step.lasting_notice(format!("the conversation `{}` starts afresh in this fork", self.name));
        Ok(None)
    }

    pub(super) fn store(
        &self,
        step: &Step,
        vendor: &str,
        thread: Option<&Thread>,
    ) -> Result<(), Halt> {
        step.remember_shared(self.fact(vendor), &(step.execution_id().to_owned(), thread.cloned()))
    }
}
