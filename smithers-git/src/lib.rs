//! Worktrees, commits and the merge queue. They need git 2.34 or later.
//!
//! Git runs without hooks, signing or prompts, and is never stopped half-way on purpose. What a kill
//! leaves behind is cleared up by the next step that changes the repository.

// The macros name the crate as users know it.
extern crate smithers_core as smithers;

mod advance;
mod causes;
mod changes;
mod command;
mod commit;
mod conflicts;
mod facts;
mod files;
mod fingerprint;
pub mod limits;
mod merge;
mod site;
#[doc(hidden)]
pub mod transfer;
mod tree;
mod worktree;
mod writer;

use smithers_core::engine::Step;

pub use self::causes::{CheckFailed, Conflict, needs_repair};
pub use self::commit::Commit;
pub use self::merge::Merge;
use self::tree::Tree;
pub use self::worktree::Worktree;
#[doc(hidden)]
pub use self::{changes::change_files, command::Git, fingerprint::fingerprint};
use smithers_context::{supervision, use_dir};
use smithers_process::Stop;

/// The work tree that holds a step's directory.
async fn open_tree(step: &Step) -> anyhow::Result<Tree> {
    let supervision = supervision(step).with_stop(Stop::default());
    Tree::open(Git::new(use_dir(), supervision)).await
}
