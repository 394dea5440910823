//! Turning a worktree's work into checked commits on top of a target, for `<Merge>` and
//! `<PullRequest>`.

mod base;
mod catch_up;
mod commits;
mod copies;
mod history;
mod restore;
mod rules;
mod view;
mod work;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use smithers_context::{supervision, use_dir};
use smithers_core::engine::Step;
use smithers_core::{Failure, Halt, use_context};
use smithers_process::{Ending, Process};

pub(crate) use self::base::real_base;
pub(crate) use self::history::{Target, landing_message};
use self::view::View;
pub(crate) use self::work::return_to_branch;
use crate::causes::CheckFailed;
use crate::command::env_without_redirections;
use crate::draft::require_identity;
use crate::file_diff::FileDiff;
use crate::hooks::Hooks;
use crate::ignored;
use crate::repository::{Branch, Repository};
use crate::submodules::{self, Moves};
use crate::worktree::{EnclosingWorktree, break_stale_locks};

/// The message of the commits that hold what was uncommitted, on the worktree's own branch.
const UNCOMMITTED: &str = "Keep uncommitted work";

/// The props that `<Merge>` and `<PullRequest>` share.
pub(crate) struct Options {
    pub check: Option<String>,
    pub timeout: Duration,
    pub message: Option<String>,
    pub keep_commits: bool,
    pub no_verify: bool,
}

/// One attempt to land a worktree's work.
pub(crate) struct Landing<'a> {
    step: &'a Step,
    worktree: &'a EnclosingWorktree,
    repo: &'a Repository,
    options: Options,
    pub hooks: Hooks<'a>,
}

/// A commit, with the id of its tree.
#[derive(Clone)]
struct Snapshot {
    commit: String,
    tree: String,
}

/// What is ready for the check.
struct Candidate {
    /// The newest commit to land. It is the target's tip if there is nothing to land.
    commit: String,
    /// Where the worktree's branch is. It has the same files.
    head: String,
}

/// The repositories in which this run has found a name and an address for commits.
#[derive(Default)]
struct Identified(Mutex<BTreeSet<PathBuf>>);

pub(crate) fn enclosing_worktree(tag: &str) -> Result<EnclosingWorktree> {
    use_context::<EnclosingWorktree>()
        .with_context(|| format!("`<{tag}>` lands a worktree's work; put it inside a `<Worktree>`"))
}

impl<'a> Landing<'a> {
    /// Clears up after an attempt that was killed.
    pub async fn begin(
        step: &'a Step,
        worktree: &'a EnclosingWorktree,
        repo: &'a Repository,
        options: Options,
    ) -> Result<Self, Halt> {
        let identified = step.run_local::<Identified>();
        if !identified.0.lock().contains(&repo.common_dir) {
            require_identity(repo).await?;
            identified.0.lock().insert(repo.common_dir.clone());
        }
        break_stale_locks(repo).await?;
        let hooks = Hooks::read(step, repo, options.no_verify, options.timeout).await?;
        Ok(Self { step, worktree, repo, options, hooks })
    }

    pub fn branch(&self) -> &Branch {
        &self.worktree.managed.branch
    }

    /// Commits the work, applies the worktree's own change to `target`, and checks the result.
    ///
    /// It gives the newest commit to land, which is the target's tip if there is nothing.
    pub async fn prepare(&self, target: &Target) -> Result<String, Halt> {
        self.recover().await?;
        // A submodule that a merge or a reset has left behind would look like a change.
        submodules::check_out(&self.worktree.managed, Moves::Untouched).await?;
        let work = self.commit_work().await?;

        let view = View::of(&self.worktree.managed)?;
        let dir = use_dir();
        let working_dir = dir.strip_prefix(&self.repo.dir).unwrap_or(&dir);
        let checked = async {
            ignored::hide(self.repo, &view.paths(), working_dir).await?;
            self.check_work(work, target, &view).await
        };
        let checked = Box::pin(checked).await;
        self.put_back()?;
        checked
    }

    fn provided(&self) -> Result<Vec<PathBuf>> {
        Ok(self.worktree.managed.provided()?.into_iter().map(PathBuf::from).collect())
    }

    async fn check_work(
        &self,
        work: Snapshot,
        target: &Target,
        view: &View,
    ) -> Result<String, Halt> {
        let tip = &target.tip;
        let caught_up = self.catch_up(work, target).await;
        let moves = if caught_up.is_ok() { Moves::All } else { Moves::Untouched };
        submodules::check_out(&self.worktree.managed, moves).await?;
        let (combined, own_commits) = caught_up?;
        let change = FileDiff::between(self.repo, tip, &combined.tree).await?;
        self.show_sparse_files(&change).await?;
        rules::enforce(self.repo, &change).await?;
        self.refuse_copies(tip, &change).await?;

        let candidate = if change.is_empty() {
            Candidate { commit: tip.clone(), head: combined.commit }
        } else {
            self.make_commits(tip, combined, &own_commits).await?
        };
        self.run_check(&candidate.head, view).await?;
        Ok(candidate.commit)
    }

    async fn run_check(&self, head: &str, view: &View) -> Result<(), Halt> {
        let Some(check) = &self.options.check else { return self.set_restore_point(None).await };
        self.set_restore_point(Some(head)).await?;
        let process = Process::shell(check)
            .with_dir(use_dir())
            .with_env(env_without_redirections())
            .with_timeout(self.options.timeout);
        let run = process.capture(&supervision(self.step)).await?;
        let left = self.reset_to(head, "the check").await?;
        view.note_builds(&self.worktree.managed, &left)?;
        self.set_restore_point(None).await?;
        match run.ending {
            Ending::Stopped => Err(Halt::Interrupted),
            ending if ending.success() => Ok(()),
            ending => {
                let ignored = ignored::describe_hidden(self.repo).await?;
                let cause =
                    CheckFailed { check: check.clone(), ending, output: run.output, ignored };
                Err(Halt::Failed(Failure::caused_by(&cause)))
            }
        }
    }

    /// Says in the summary whether the branch's newest attempt found nothing to land.
    pub fn report(&self, has_landed: bool) {
        let text = format!("`{}` had nothing to land", self.branch());
        if !has_landed {
            self.step.notice(&text);
        }
        let topic = format!("landing of {}", self.branch());
        self.step.standing_notice(&topic, (!has_landed).then_some(text));
    }
}
