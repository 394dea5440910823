//! A branch and a directory of their own for the steps below.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use smithers_core::engine::{Fact, Step, container};
use smithers_core::{
    Children, Halt, Recordable, Recorded, Workflow, component, provide_context, use_context,
};

use crate::facts;
use crate::open_tree;
use crate::site::Site;
use crate::tree::{Branch, Tree};
use crate::writer::{Change, break_locks};
use smithers_context::{provide_dir, use_dir};

/// The nearest `<Worktree>`.
#[derive(Clone)]
pub(crate) struct Enclosing {
    pub site: Arc<Site>,
    /// The base, if that is a branch.
    pub target: Option<Branch>,
}

/// Runs its children in a git worktree on a new branch. Its value is theirs.
///
/// A resume, or a later `<Worktree>` of the execution with the same `branch`, takes up the same
/// files. They are removed only if nothing in them is left to land; otherwise the summary names them.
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
        let Prepared { site, owner, target, dir } = match prepare(&step, &branch, base).await {
            Err(Halt::Failed(failure)) => return Err(Halt::Failed(failure.into_setup_fault())),
            prepared => prepared?,
        };
        provide_dir(dir);
        provide_context(Enclosing { site: Arc::clone(&site), target: target.clone() });
        let result = children.run().await;
        leave(&step, &site, &owner, target.as_ref(), result).await
    })
}

/// A worktree that is ready for the children.
struct Prepared {
    site: Arc<Site>,
    owner: String,
    target: Option<Branch>,
    /// The place in it that matches the directory from which it was entered.
    dir: PathBuf,
}

async fn prepare(step: &Step, branch: &str, base: Option<String>) -> Result<Prepared, Halt> {
    let home = open_tree(step).await?;
    let branch = home.branch_named(branch).await?.ok_or_else(|| {
        anyhow!("{branch:?} cannot name a branch; see `git help check-ref-format` for the rules")
    })?;
    let base = Base::choose(step, &home, base).await?;
    let owner = fixed(step, facts::WORKTREE_OWNER, step.execution_id().to_owned())?;
    let inside = use_dir().canonicalize()?.strip_prefix(&home.dir)?.to_owned();
    let site = Arc::new(Site::take(home, branch).await?);
    let dir =
        if inside.as_os_str().is_empty() { site.path.clone() } else { site.path.join(inside) };
    if step.recall(facts::WORKTREE_LEAVING)?.is_none() {
        enter(step, &site, &owner, &base).await?;
        fs::create_dir_all(&dir)?;
    }
    Ok(Prepared { site, owner, target: base.into_branch(), dir })
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Base {
    Branch(Branch),
    Revision(String),
}

impl Base {
    async fn choose(step: &Step, home: &Tree, given: Option<String>) -> Result<Self, Halt> {
        let Some(name) = given else {
            let head = home.head().await?;
            let current = home.branch().await?.map_or(Self::Revision(head), Self::Branch);
            return fixed(step, facts::default_base(&home.dir), current);
        };
        Ok(match home.branch_named(&name).await? {
            Some(branch) if home.tip(&branch).await?.is_some() => Self::Branch(branch),
            _ => Self::Revision(name),
        })
    }

    async fn commit(&self, home: &Tree) -> Result<String> {
        let (name, commit) = match self {
            Self::Branch(branch) => (branch.name(), home.tip(branch).await?),
            Self::Revision(name) => (name.as_str(), home.resolve(name).await?),
        };
        commit.with_context(|| {
            format!("the base {name:?} is no branch, tag or commit; create or fetch it, or correct `base`")
        })
    }

    fn into_branch(self) -> Option<Branch> {
        if let Self::Branch(branch) = self { Some(branch) } else { None }
    }
}

/// The value that the execution first gave this fact.
fn fixed<T: Recordable>(step: &Step, fact: Fact<T>, value: T) -> Result<T, Halt> {
    match step.recall_shared(fact.clone())? {
        Some(first) => Ok(first),
        None => step.remember_shared(fact, &value).map(|()| value),
    }
}

async fn enter(step: &Step, site: &Site, owner: &str, base: &Base) -> Result<(), Halt> {
    let Site { branch, path, .. } = site;
    if site.owner()?.as_deref() == Some(owner) {
        break_own_locks(&site.tree().await?, branch).await?;
    } else if step.recall(facts::WORKTREE_ENTERED)?.is_some() {
        // Going on in a new one would report work as landed that no longer exists.
        return Err(Halt::fail(format!(
            "the worktree of `{branch}` at `{}` is gone, with what finished steps did there; put it \
             back, or start again with `--fresh`",
            path.display()
        )));
    } else {
        step.sync().await?;
        site.create(owner, &base.commit(&site.home).await?).await?;
    }
    step.remember(facts::WORKTREE_ENTERED, &true)
}

async fn leave<T>(
    step: &Step,
    site: &Site,
    owner: &str,
    target: Option<&Branch>,
    result: Result<Recorded<T>, Halt>,
) -> Result<Recorded<T>, Halt> {
    if let Err(Halt::Failed(_) | Halt::Interrupted) = result {
        announce(step, site, Some("its steps did not finish"));
        return result;
    }
    step.remember(facts::WORKTREE_LEAVING, &true)?;
    step.sync().await?;
    let why_kept = async {
        match site.owner()? {
            Some(other) if other != owner => Ok(None),
            Some(_) if site.holds_work(target).await? => Ok(Some("its work has not landed".into())),
            _ => site.remove().await.map(|()| None),
        }
    };
    // The work is done, so trouble with clearing up must not undo that.
    let why_kept = why_kept.await.unwrap_or_else(|error| Some(format!("{error:#}")));
    announce(step, site, why_kept.as_deref());
    result
}

/// Names the worktree in the summary, unless it is gone.
fn announce(step: &Step, site: &Site, why_kept: Option<&str>) {
    let Site { branch, path, .. } = site;
    let text = why_kept.map(|why| format!("kept `{branch}` in `{}`: {why}", path.display()));
    step.standing_notice(&branch.reference(), text);
}

/// Removes the locks of a git that was killed in `tree`, if that is the enclosing worktree.
pub(crate) async fn break_stale_locks(tree: &Tree) -> Result<()> {
    match use_context::<Enclosing>() {
        Some(Enclosing { site, .. }) if site.path == tree.dir => {
            break_own_locks(tree, &site.branch).await
        }
        _ => Ok(()),
    }
}

async fn break_own_locks(tree: &Tree, branch: &Branch) -> Result<()> {
    let (all, of_branch) = (Change::to_tree(tree, None), Change::to_branch(tree, branch));
    let own = all.locks.iter().filter(|lock| lock.starts_with(&tree.git_dir));
    break_locks(own.chain(&of_branch.locks).collect()).await
}
