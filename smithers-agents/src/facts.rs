//! Every fact that agents, commands and git store. Their names and the JSON of their types are part
//! of the database's format.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use smithers_core::engine::Fact;
use smithers_db::Millis;

use crate::ask::course::{Course, Thread};
use crate::git::transfer::apply::Stage;
use crate::git::worktree::Base;

// Facts of the execution.

/// Whether its answers have come from a script.
pub const WAS_SCRIPTED: Fact<bool> = Fact::new("scripted");

/// How often each turn of the script has been played.
pub const SCRIPT_USES: Fact<BTreeMap<usize, usize>> = Fact::new("script uses");

/// The variables in which the custom agents that it has used keep their credentials.
pub const WITHHELD_VARIABLES: Fact<BTreeSet<String>> = Fact::new("withheld variables");

/// The dearest rate that each vendor's model has reported, as a multiple of the ceiling price.
pub const RATES: Fact<BTreeMap<String, f64>> = Fact::new("rates").in_place();

/// When the last known usage limit of an account ends.
pub fn usage_limit(account: &str) -> Fact<Millis> {
    Fact::named(format!("usage limit {account}"))
}

/// A vendor's side of a named conversation, and the execution that it belongs to.
pub fn conversation(owner: i64, vendor: &str, name: &str) -> Fact<(String, Option<Thread>)> {
    Fact::named(format!("conversation {owner} {vendor} {name}")).in_place()
}

/// The execution that owns the worktrees. A fork copies this, and so goes on with the same ones.
pub const WORKTREE_OWNER: Fact<String> = Fact::new("git owner");

/// What the repository at `dir` had checked out when a worktree first needed a base.
pub fn default_base(dir: &Path) -> Fact<Base> {
    Fact::named(format!("git base in {}", dir.display()))
}

// Facts of an agent step.

/// Its attempts so far. A fork does not find the original's, whose conversation has moved on.
pub fn course(execution: &str) -> Fact<Course> {
    Fact::named(format!("course in {execution}")).in_place()
}

/// How many waits it has begun.
pub const WAITS: Fact<u32> = Fact::new("waits");

// Facts of a command.

/// How many of its attempts have ended.
pub const ENDED_ATTEMPTS: Fact<u32> = Fact::new("attempts");

// Facts of git's steps.

/// That the worktree was there for the children.
pub const WORKTREE_ENTERED: Fact<bool> = Fact::new("entered");

/// That the children have finished with the worktree.
pub const WORKTREE_LEAVING: Fact<bool> = Fact::new("leaving");

/// A commit that no branch has yet, so that a resume can look for it.
pub const PLANNED_COMMIT: Fact<String> = Fact::new("planned");

/// The commit that holds all the work while a merge or its check changes the files. After a
/// failure the user may have mended the files, so an earlier generation's must not apply.
pub fn merge_checkpoint(generation: u32) -> Fact<Option<String>> {
    Fact::named(format!("checkpoint {generation}"))
}

/// How far the changes of a transfer have been applied.
pub fn applying(transfer: &str) -> Fact<Stage> {
    Fact::named(format!("apply {transfer}"))
}
