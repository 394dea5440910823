//! A branch and a directory of their own for the steps below.
//!
//! | File | Its job |
//! |---|---|
//! | `base.rs` | Chooses what the branch starts from |
//! | `enter.rs`, `earlier.rs` | Make or take up the worktree; deal with what an earlier execution left |
//! | `provide.rs` | Makes it ready, with `include.rs`, `copy.rs` and `setup.rs` |
//! | `lacks.rs` | Names what the main checkout has and it does not |
//! | `leave.rs`, `contents.rs`, `overlooked.rs` | Remove it, unless that would lose work |
//! | `record.rs`, `relocate.rs` | What is stored of it; following a repository that was moved or copied |

mod base;
mod contents;
mod copy;
mod earlier;
mod enter;
mod include;
mod lacks;
mod leave;
mod overlooked;
mod provide;
mod record;
mod relocate;
mod setup;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use smithers_context::{provide_dir, use_dir};
use smithers_core::engine::{Fact, Step, container};
use smithers_core::{
    Children, Halt, Recordable, Workflow, component, provide_context, use_context,
};

pub(crate) use self::base::Base;
pub(crate) use self::contents::{Status, stamp};
pub(crate) use self::copy::staging_path;
use self::enter::Entry;
pub use self::include::Patterns;
use self::leave::leave;
use self::provide::Recipe;
pub(crate) use self::record::{LeftBranch, Record, RecordFile};
pub(crate) use self::relocate::{follow_repository, relocate_change, relocate_own};
use crate::managed::ManagedWorktree;
use crate::repository::{Branch, Repository};
use crate::writer::{PendingChange, break_locks};
use crate::{facts, open_repository};

/// The nearest `<Worktree>`.
#[derive(Clone)]
pub(crate) struct EnclosingWorktree {
    pub managed: Arc<ManagedWorktree>,
    /// The base, if that is a branch.
    pub target: Option<Branch>,
}

/// Runs its children in a git worktree on a new branch. Its value is theirs.
///
/// A resume takes up the same files, and a later `<Worktree>` of the execution with the same
/// `branch` goes on from the same work. When the children end with everything committed, the
/// worktree is removed, and its branch too if that has landed. The summary names what is kept.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # use smithers_git::{Merge, Worktree};
/// # use smithers_context::use_dir;
/// # fn _f() -> Workflow {
/// workflow! {
///     <Worktree branch="add-notes" copy={[".env"]} setup="npm ci">
///         <Task run={async || Ok(std::fs::write(use_dir().join("NOTES"), "Hello")?)} />
///         <Merge check="npm test" message="Add notes" />
///     </Worktree>
/// }
/// # }
/// # fn main() {}
/// ```
#[component]
pub fn Worktree<T>(
    /// The branch to create.
    branch: String,
    /// The branch, tag or commit to start from, as it is at that moment. The default is the branch
    /// that was checked out when the execution first needed one.
    base: Option<String>,
    /// The ignored files to copy in from the main checkout, as lines of a `.gitignore` at its top.
    /// A `.worktreeinclude` file there adds to them.
    #[prop(into, default)]
    copy: Patterns,
    /// A line of `sh` that makes the worktree ready, such as `npm ci`. It runs after `copy`, and may
    /// write only files that git ignores.
    setup: Option<String>,
    /// Goes on from the work that an earlier execution left on `branch`, instead of setting it aside.
    adopt: bool,
    children: Children<T>,
) -> Workflow<T> {
    container(async move |step| {
        let prepared = Box::pin(prepare(&step, &branch, base, copy, setup, adopt)).await;
        let Prepared { managed, owner, target, dir } = match prepared {
            Err(Halt::Failed(failure)) => return Err(Halt::Failed(failure.into_setup_fault())),
            prepared => prepared?,
        };
        provide_dir(dir);
        provide_context(EnclosingWorktree {
            managed: Arc::clone(&managed),
            target: target.clone(),
        });
        let result = children.run().await;
        leave(&step, &managed, &owner, target.as_ref(), result).await
    })
}

/// A worktree that is ready for the children.
struct Prepared {
    managed: Arc<ManagedWorktree>,
    owner: String,
    target: Option<Branch>,
    /// The place in it that matches the directory from which it was entered.
    dir: PathBuf,
}

async fn prepare(
    step: &Step,
    branch: &str,
    base: Option<String>,
    copy: Patterns,
    setup: Option<String>,
    adopt: bool,
) -> Result<Prepared, Halt> {
    let parent = open_repository(step).await?;
    let branch = parent.branch_named(branch).await?.ok_or_else(|| {
        anyhow!("{branch:?} cannot name a branch; see `git help check-ref-format` for the rules")
    })?;
    let base = Base::choose(step, &parent, base).await?;
    let owner = first_value(step, facts::WORKTREE_OWNER, step.execution_id().to_owned())?;
    let subdir = use_dir().canonicalize()?.strip_prefix(&parent.dir)?.to_owned();
    let main = match use_context::<EnclosingWorktree>() {
        Some(outer) if outer.managed.path == parent.dir => outer.managed.main.clone(),
        _ => parent.clone(),
    };
    let mut managed = ManagedWorktree::take(parent, main, branch).await?;

    let recipe = Recipe { copy, setup: setup.filter(|line| !line.trim().is_empty()), subdir };
    if step.recall(facts::WORKTREE_LEAVING)?.is_none() {
        let entry = Entry { step, owner: &owner, base: &base, recipe: &recipe, adopt };
        entry.enter(&mut managed).await?;
    }
    let dir = recipe.dir_in(&managed);
    Ok(Prepared { managed: Arc::new(managed), owner, target: base.branch().cloned(), dir })
}

/// The value of an execution's fact, which is set to `value` if it has none yet.
fn first_value<T: Recordable>(step: &Step, fact: Fact<T>, value: T) -> Result<T, Halt> {
    match step.recall_shared(fact.clone())? {
        Some(first) => Ok(first),
        None => {
            step.remember_shared(fact, &value)?;
            Ok(value)
        }
    }
}

/// Removes the locks of a git that was killed in `repo`, if that is the enclosing worktree.
pub(crate) async fn break_stale_locks(repo: &Repository) -> Result<()> {
    match use_context::<EnclosingWorktree>() {
        Some(EnclosingWorktree { managed, .. }) if managed.path == repo.dir => {
            break_own_locks(repo, &managed.branch).await
        }
        _ => Ok(()),
    }
}

/// Removes stale locks on this work tree and its branch, and none that other work trees share.
async fn break_own_locks(repo: &Repository, branch: &Branch) -> Result<()> {
    let of_work_tree = PendingChange::to_work_tree(repo, None);
    let of_branch = PendingChange::to_branch(repo, branch);
    let own = of_work_tree.locks.iter().filter(|lock| lock.starts_with(&repo.git_dir));
    break_locks(own.chain(&of_branch.locks).collect()).await
}
