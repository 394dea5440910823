//! Every fact that git's steps store. Their names and the JSON of their types are part of the
//! database's format.

use std::ffi::OsString;
use std::path::Path;
use std::time::SystemTime;

use smithers_checkpoints::{Change, Checkpoint};
use smithers_core::engine::Fact;
use smithers_db::Seq;

use crate::managed::ManagedWorktree;
use crate::operation::Operation;
use crate::transfer::apply::ApplyStage;
use crate::worktree::Base;

// Facts of the execution.

/// The execution that owns the worktrees. A fork copies this, and so goes on with the same ones.
pub const WORKTREE_OWNER: Fact<String> = Fact::new("git owner");

/// What the repository at `dir` had checked out when a worktree first needed a base.
pub fn default_base(dir: &Path) -> Fact<Base> {
    Fact::named(format!("git base in {}", dir.display()))
}

/// Whether a `<Worktree>` that has ended left work on its branch, which a later one goes on from.
pub fn work_on(managed: &ManagedWorktree) -> Fact<bool> {
    Fact::named(format!("work on {} in {}", managed.branch, managed.parent.common_dir.display()))
}

/// The files of the run's directory when the execution began, if that is in a repository.
pub const FIRST_CHECKPOINT: Fact<Change> = Fact::new("first checkpoint");

/// The merge or rebase that a step last began in the work tree with this git folder.
pub fn own_operation(git_dir: &Path) -> Fact<Operation> {
    Fact::named(format!("operation in {}", git_dir.display()))
}

/// The files that appeared in `dir` while the run was stopped.
pub fn added_while_stopped(dir: &Path) -> Fact<Vec<OsString>> {
    Fact::named(format!("added while stopped in {}", dir.display()))
}

// Facts of a step.

/// The checkpoints around each of its attempts.
pub const CHANGES: Fact<Vec<Change>> = Fact::new("file changes");

/// The moment up to which its changes have been checked against `protect`.
pub const PROTECTED_UP_TO: Fact<Seq> = Fact::new("protected up to");

/// The protected files that have been put back, until the agent has been told.
pub const PUT_BACK: Fact<Option<String>> = Fact::new("put back");

/// The files as a `<Try rollback>` found them.
pub const ROLLBACK_START: Fact<Checkpoint> = Fact::new("rollback start");

/// When that was.
pub const ROLLBACK_START_TIME: Fact<SystemTime> = Fact::new("rollback start time");

/// That the worktree was there for the children.
pub const WORKTREE_ENTERED: Fact<bool> = Fact::new("entered");

/// That the children have finished with the worktree.
pub const WORKTREE_LEAVING: Fact<bool> = Fact::new("leaving");

/// A commit that no branch has yet, so that a resume can look for it.
pub const PLANNED_COMMIT: Fact<String> = Fact::new("planned");

/// The commit that holds all the work while a merge or its check changes the files. After a
/// failure the user may have mended the files, so an earlier generation's must not apply.
pub fn restore_point(generation: u32) -> Fact<Option<String>> {
    Fact::named(format!("checkpoint {generation}"))
}

/// How far the changes of a transfer have been applied.
pub fn applying(transfer: &str) -> Fact<ApplyStage> {
    Fact::named(format!("apply {transfer}"))
}
