//! Worktrees, commits, the merge queue and pull requests. They need git 2.34 or later.
//!
//! Only the commits that the user is to keep go through the repository's hooks and signing. Git runs
//! without prompts, and is never stopped half-way on purpose. What a kill leaves behind is cleared up
//! by the next step that changes the repository.

// The macros name the crate as users know it.
extern crate smithers_core as smithers;

mod advance;
mod build_output;
mod causes;
mod changes;
mod checkout_update;
mod command;
mod commit;
mod conflicts;
mod diff;
mod draft;
mod facts;
mod file_diff;
mod files;
mod hooks;
mod ignored;
mod json_file;
mod landing;
pub mod limits;
mod lock;
mod managed;
mod merge;
mod notice;
mod operation;
mod protect;
mod pull_request;
mod remake;
mod repository;
mod rollback;
mod snapshot;
mod staging;
mod submodules;
mod timeline;
#[doc(hidden)]
pub mod transfer;
mod worktree;
mod writer;

use smithers_context::{supervision, use_dir};
use smithers_core::engine::Step;
use smithers_process::Stop;

pub use self::causes::{CannotLand, CheckFailed, Conflict, HookFailed, IgnoredFile, needs_repair};
pub use self::changes::{ChangeKind, Changes, FileChange};
pub use self::commit::Commit;
pub use self::diff::{DIFF_CUT_SHORT, Diff};
pub use self::merge::Merge;
pub use self::pull_request::{PullRequest, PullRequestResult};
use self::repository::Repository;
pub use self::worktree::{Patterns, Worktree};
#[doc(hidden)]
pub use self::{
    changes::{
        NoCheckpoints, change_files, change_files_unsynced, changes_of, files_hook, start_hook,
    },
    command::Git,
    protect::{Protection, close_changes},
    pull_request::access as __access,
};

/// The work tree that holds a step's directory.
async fn open_repository(step: &Step) -> anyhow::Result<Repository> {
    // A git that is stopped half-way leaves locks and half-written files, so it gets no stop.
    let supervision = supervision(step).with_stop(Stop::default());
    // It runs nothing of an agent's, and must write where no sandbox may.
    let supervision = supervision.with_confinement(None);
    Repository::open(Git::new(use_dir(), supervision)).await
}
