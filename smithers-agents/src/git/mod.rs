//! Worktrees, commits and the merge queue. They need git 2.34 or later.
//!
//! Git runs without hooks, signing or prompts, and is never stopped half-way on purpose. What a kill
//! leaves behind is cleared up by the next step that changes the repository.

mod advance;
mod causes;
mod command;
mod commit;
mod conflicts;
mod files;
mod fingerprint;
mod merge;
mod site;
pub mod transfer;
mod tree;
pub(crate) mod worktree;
mod writer;

use smithers_core::engine::Step;

pub use self::causes::{CheckFailed, Conflict, needs_repair};
pub use self::command::Git;
pub use self::commit::Commit;
pub(crate) use self::fingerprint::fingerprint;
pub use self::merge::Merge;
use self::tree::Tree;
pub use self::worktree::Worktree;
use crate::process::{Stop, Supervision};
use crate::{supervision, use_dir};

/// The work tree that holds a step's directory.
async fn open_tree(step: &Step) -> anyhow::Result<Tree> {
    let supervision = Supervision { stop: Stop::default(), ..supervision(step) };
    Tree::open(Git::new(use_dir(), supervision)).await
}
