//! A branch and a directory of their own for the steps below.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use smithers_context::{provide_dir, use_dir};
use smithers_core::engine::{Fact, Remedy, Step, container};
use smithers_core::{
    Children, Halt, Recordable, Recorded, Workflow, component, provide_context, use_context, use_db,
};

use crate::facts;
use crate::managed::ManagedWorktree;
use crate::open_repository;
use crate::remake::remake;
use crate::repository::{Branch, Repository};
use crate::writer::{PendingChange, break_locks};

/// The nearest `<Worktree>`.
#[derive(Clone)]
pub(crate) struct EnclosingWorktree {
    pub managed: Arc<ManagedWorktree>,
    /// The base, if that is a branch.
    pub target: Option<Branch>,
}

/// Runs its children in a git worktree on a new branch. Its value is theirs.
///
/// A resume, or a later `<Worktree>` of the execution with the same `branch`, takes up the same
/// files. They are removed only if nothing in them is left to land; otherwise the summary names
/// them.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # use smithers_git::{Merge, Worktree};
/// # use smithers_context::use_dir;
/// # fn _f() -> Workflow {
/// workflow! {
///     <Worktree branch="add-notes">
///         <Task run={async || Ok(std::fs::write(use_dir().join("NOTES"), "Hello")?)} />
///         <Merge check="cargo test" message="Add notes" />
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
    children: Children<T>,
) -> Workflow<T> {
    container(async move |step| {
        let Prepared { managed, owner, target, dir } = match prepare(&step, &branch, base).await {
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

async fn prepare(step: &Step, branch: &str, base: Option<String>) -> Result<Prepared, Halt> {
    let parent = open_repository(step).await?;
    let branch = parent.branch_named(branch).await?.ok_or_else(|| {
        anyhow!("{branch:?} cannot name a branch; see `git help check-ref-format` for the rules")
    })?;
    let base = Base::choose(step, &parent, base).await?;
    let owner = first_value(step, facts::WORKTREE_OWNER, step.execution_id().to_owned())?;
    let subdir = use_dir().canonicalize()?.strip_prefix(&parent.dir)?.to_owned();
    let managed = Arc::new(ManagedWorktree::take(parent, branch).await?);
    let dir = if subdir.as_os_str().is_empty() {
        managed.path.clone()
    } else {
        managed.path.join(subdir)
    };
    if step.recall(facts::WORKTREE_LEAVING)?.is_none() {
        enter(step, &managed, &owner, &base).await?;
        fs::create_dir_all(&dir)?;
    }
    Ok(Prepared { managed, owner, target: base.branch().cloned(), dir })
}

/// What a worktree's branch starts from.
#[derive(Serialize, Deserialize)]
pub(crate) enum Base {
    Branch(Branch),
    Revision(String),
}

impl Base {
    async fn choose(step: &Step, parent: &Repository, given: Option<String>) -> Result<Self, Halt> {
        let Some(name) = given else {
            let head = parent.head().await?;
            let current = parent.branch().await?.map_or(Self::Revision(head), Self::Branch);
            return first_value(step, facts::default_base(&parent.dir), current);
        };
        Ok(match parent.branch_named(&name).await? {
            Some(branch) if parent.tip(&branch).await?.is_some() => Self::Branch(branch),
            _ => Self::Revision(name),
        })
    }

    async fn commit(&self, parent: &Repository) -> Result<String> {
        let (name, commit) = match self {
            Self::Branch(branch) => (branch.name(), parent.tip(branch).await?),
            Self::Revision(name) => (name.as_str(), parent.resolve(name).await?),
        };
        commit.with_context(|| {
            format!(
                "the base {name:?} is no branch, tag or commit; create or fetch it, or correct \
                 `base`"
            )
        })
    }

    fn branch(&self) -> Option<&Branch> {
        if let Self::Branch(branch) = self { Some(branch) } else { None }
    }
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

/// Creates the worktree, or takes up the one that the execution already has.
async fn enter(
    step: &Step,
    managed: &ManagedWorktree,
    owner: &str,
    base: &Base,
) -> Result<(), Halt> {
    let ManagedWorktree { branch, path, .. } = managed;
    if managed.owner()?.as_deref() == Some(owner) {
        break_own_locks(&managed.repo().await?, branch).await?;
    } else if step.recall(facts::WORKTREE_ENTERED)?.is_some() {
        if remake(&use_db(), managed, owner, base.branch()).await? {
            return Ok(());
        }
        // Going on in a new one would report work as landed that no longer exists.
        return Err(Halt::fail(format!(
            "the worktree of `{branch}` at `{}` is gone, with what finished steps did there; \
             put it back, or start again with {}",
            path.display(),
            step.advise(Remedy::Fresh)
        )));
    } else {
        step.sync().await?;
        managed.create(owner, &base.commit(&managed.parent).await?).await?;
    }
    step.remember(facts::WORKTREE_ENTERED, &true)
}

/// Removes the worktree if the children finished and it holds no work, and passes `result` on.
async fn leave<T>(
    step: &Step,
    managed: &ManagedWorktree,
    owner: &str,
    target: Option<&Branch>,
    result: Result<Recorded<T>, Halt>,
) -> Result<Recorded<T>, Halt> {
    if let Err(Halt::Failed(_) | Halt::Interrupted) = result {
        report_kept(step, managed, Some("its steps did not finish"));
        return result;
    }
    step.remember(facts::WORKTREE_LEAVING, &true)?;
    step.sync().await?;
    let why_kept = async {
        match managed.owner()? {
            Some(other) if other != owner => Ok(None),
            Some(_) if managed.holds_work(target).await? => {
                Ok(Some("its work has not landed".into()))
            }
            _ => managed.remove().await.map(|()| None),
        }
    };
    // The work is done, so trouble with clearing up must not undo that.
    let why_kept = why_kept.await.unwrap_or_else(|error| Some(format!("{error:#}")));
    report_kept(step, managed, why_kept.as_deref());
    result
}

/// Names the worktree in the summary, unless it is gone.
fn report_kept(step: &Step, managed: &ManagedWorktree, why_kept: Option<&str>) {
    let ManagedWorktree { branch, path, .. } = managed;
    let text = why_kept.map(|why| format!("kept `{branch}` in `{}`: {why}", path.display()));
    step.standing_notice(&branch.reference(), text);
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
