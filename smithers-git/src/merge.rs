//! The merge queue.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use smithers_context::{supervision, use_dir};
use smithers_core::engine::{Step, StepOptions, step};
use smithers_core::{Callback, Failure, Halt, Workflow, component, use_context};
use smithers_process::limits::COMMAND_TIMEOUT;
use smithers_process::{Ending, Process};

use crate::advance::advance;
use crate::causes::{CheckFailed, quote_paths};
use crate::changes::change_files;
use crate::command::env_without_redirections;
use crate::conflicts::Conflicts;
use crate::draft::{create_commit, require_identity, require_message};
use crate::facts;
use crate::files::file_name;
use crate::limits::MERGE_ROUNDS;
use crate::lock::lock;
use crate::repository::{Branch, Repository};
use crate::worktree::{EnclosingWorktree, break_stale_locks};
use crate::writer::{PendingChange, Writer};

/// The messages of the commits that `<Merge>` makes on the worktree's own branch.
const UNCOMMITTED: &str = "Keep uncommitted work";
const CAUGHT_UP: &str = "Catch up with the target";
/// Its reflog holds whatever `<Merge>` has cleared from a worktree.
const SET_ASIDE: &str = "refs/smithers/set-aside";

/// Lands everything in the enclosing `<Worktree>`, committed or not, as one commit on the target.
///
/// Merges into one target take turns, across processes too. Each brings its worktree up to date,
/// runs `check` there, and only then advances the target. It gives the new commit's id, or `None`
/// if there was nothing to land.
///
/// It fails with a [`Conflict`](crate::Conflict) or a [`CheckFailed`] and leaves the combined files
/// in the worktree, to be mended and merged again.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # use smithers_git::{Merge, needs_repair};
/// # #[component] fn Mend(children: String) -> Workflow { workflow! { println!("{children}"); } }
/// # fn _f() -> Workflow {
/// workflow! {
///     <Ralph max_iterations=3>
///         let merged = <Try only={needs_repair}><Merge check="cargo test" /></Try>;
///         match merged {
///             Ok(_) => <Break />,
///             Err(failure) => <Mend>"Mend this: {failure.message()}"</Mend>,
///         }
///     </Ralph>
/// }
/// # }
/// # fn main() {}
/// ```
#[component]
pub fn Merge(
    /// The local branch to land on. The default is the worktree's base.
    into: Option<String>,
    /// A line of `sh` that must pass on the combined files. What it changes does not land.
    check: Option<String>,
    /// How long `check` may run.
    #[prop(default = COMMAND_TIMEOUT)]
    timeout: Duration,
    /// The commit message. The default is the messages of the branch's own commits, or else its
    /// name.
    message: Option<String>,
    /// Receives the result.
    on_finished: Option<Callback<Option<String>>>,
    /// Observes a failure, which goes on up regardless.
    on_error: Option<Callback<Failure>>,
) -> Workflow<Option<String>> {
    step(StepOptions { on_finished, on_error, ..StepOptions::default() }, async move |step| {
        let attempt = step.attempt("merge").await?;
        let land = async {
            if let Some(message) = &message {
                require_message(message)?;
            }
            let worktree = use_context::<EnclosingWorktree>()
                .context("`<Merge>` lands a worktree's work; put it inside a `<Worktree>`")?;
            let repo = worktree.managed.repo().await?;
            let target = choose_target(&worktree, &repo, into).await?;
            MergeJob { step: &step, worktree, repo, target, check, timeout, message }.run().await
        };
        attempt.end(change_files(&step, &use_dir(), land).await.flatten())
    })
}

async fn choose_target(
    worktree: &EnclosingWorktree,
    repo: &Repository,
    into: Option<String>,
) -> Result<Branch> {
    let target = match into {
        Some(name) => (repo.branch_named(&name).await?)
            .with_context(|| format!("{name:?} cannot name a branch; correct `into`"))?,
        None => (worktree.target.clone()).context(
            "the worktree's base is not a local branch; name one to land on with `into`",
        )?,
    };
    if target == worktree.managed.branch {
        bail!("`{target}` is the worktree's own branch; name another with `into`");
    }
    Ok(target)
}

/// One attempt to land a worktree's work on its target.
struct MergeJob<'a> {
    step: &'a Step,
    worktree: EnclosingWorktree,
    repo: Repository,
    target: Branch,
    check: Option<String>,
    timeout: Duration,
    message: Option<String>,
}

impl MergeJob<'_> {
    async fn run(&self) -> Result<Option<String>, Halt> {
        let Self { step, repo, target, .. } = self;
        let queue = format!("queue-{}.lock", file_name(target.name(), target.name()));
        let _lock = step.unless_interrupted(lock(&repo.shared_file(&queue))).await??;
        require_identity(repo).await?;
        self.require_own_branch().await?;
        break_stale_locks(repo).await?;
        self.close_cut_short_update().await?;
        // A kill may have come after the target moved and before the step's end was recorded.
        if let Some(planned) = step.recall(facts::PLANNED_COMMIT)?
            && repo.contains(&self.tip().await?, &planned).await?
        {
            self.mark_landed(&planned).await?;
            return Ok(Some(planned));
        }
        // Or it may have come while git or the check was changing the files.
        if let Some(commit) = step.recall(facts::restore_point(step.generation()))?.flatten() {
            self.reset_to(&commit, "a merge that was cut short").await?;
            self.set_restore_point(None).await?;
        }
        Writer::acquire(repo).await?.commit_all(UNCOMMITTED).await?;

        for _ in 0..MERGE_ROUNDS {
            let tip = self.tip().await?;
            let combined = self.catch_up(&tip).await?;
            self.run_check(&combined).await?;
            let files = repo.tree_id(&combined).await?;
            if files == repo.tree_id(&tip).await? {
                step.notice(format!("`{}` has nothing to land", self.worktree.managed.branch));
                self.mark_landed(&tip).await?;
                return Ok(None);
            }
            let squashed = create_commit(repo, &files, &[&tip], &self.message(&tip).await?).await?;
            step.remember(facts::PLANNED_COMMIT, &squashed)?;
            step.sync().await?;
            if advance(step, repo, target, &tip, &squashed).await? {
                self.mark_landed(&squashed).await?;
                return Ok(Some(squashed));
            }
            step.notice(format!("`{target}` has moved, so the merge starts over"));
        }
        Err(anyhow!(
            "`{target}` moved during each of {MERGE_ROUNDS} checks; resume when it is quieter"
        )
        .into())
    }

    /// Ends the record of an update of the target's checkout that a kill cut short.
    async fn close_cut_short_update(&self) -> Result<(), Halt> {
        for change in self.step.recall(facts::CHANGES)?.unwrap_or_default() {
            if change.after.is_none() && change.dir != self.repo.dir {
                // Taking the lock puts back the files of an update that was half done.
                let _writer = Writer::acquire(&self.repo).await?;
                change_files(self.step, &change.dir, async {}).await?;
            }
        }
        Ok(())
    }

    async fn tip(&self) -> Result<String> {
        self.repo.tip(&self.target).await?.with_context(|| {
            format!(
                "there is no local branch `{}` to land on; create it, or correct `into`",
                self.target
            )
        })
    }

    async fn require_own_branch(&self) -> Result<()> {
        let branch = &self.worktree.managed.branch;
        if self.repo.branch().await?.as_ref() != Some(branch) {
            bail!(
                "`{}` no longer has `{branch}` checked out; bring the work back to that \
                 branch, then resume",
                self.repo.dir.display()
            );
        }
        Ok(())
    }

    /// Records the commit that holds all the work while git or the check changes the files.
    async fn set_restore_point(&self, commit: Option<&str>) -> Result<(), Halt> {
        let fact = facts::restore_point(self.step.generation());
        self.step.remember(fact, &commit.map(str::to_owned))?;
        self.step.sync().await
    }

    /// Merges `tip` into the worktree's branch, and gives the commit that has both.
    async fn catch_up(&self, tip: &str) -> Result<String, Halt> {
        let head = self.repo.head().await?;
        if self.repo.contains(&head, tip).await? {
            return Ok(head);
        }
        self.set_restore_point(Some(&head)).await?;
        let writer = Writer::acquire(&self.repo).await?;
        let args = [
            "merge",
            "--no-autostash",
            "--no-commit",
            "--no-ff",
            "--no-stat",
            "--no-verify-signatures",
            "--strategy=ort",
            tip,
        ];
        let run = writer.change_work_tree(writer.run_unchecked(&args, "")).await?;
        if let Some(mut conflicts) = Conflicts::unmerged(&writer).await? {
            conflicts.record(&writer).await?;
            return Err(conflicts.into_error().into());
        }
        writer.checked_output(&args, run)?;
        writer.commit_all(CAUGHT_UP).await?;
        Ok(writer.head().await?)
    }

    async fn run_check(&self, combined: &str) -> Result<(), Halt> {
        let Some(check) = &self.check else { return Ok(()) };
        self.set_restore_point(Some(combined)).await?;
        let process = Process::shell(check)
            .with_dir(use_dir())
            .with_env(env_without_redirections())
            .with_timeout(self.timeout);
        let run = process.capture(&supervision(self.step)).await?;
        self.reset_to(combined, "the check").await?;
        self.set_restore_point(None).await?;
        match run.ending {
            Ending::Stopped => Err(Halt::Interrupted),
            ending if ending.success() => Ok(()),
            ending => {
                let cause = CheckFailed { check: check.clone(), ending, output: run.output };
                Err(Halt::Failed(Failure::caused_by(&cause)))
            }
        }
    }

    /// Makes the worktree match `commit`. What differs is saved first, in case a person wrote it.
    async fn reset_to(&self, commit: &str, origin: &str) -> Result<()> {
        self.require_own_branch().await?;
        let writer = Writer::acquire(&self.repo).await?;
        let head = writer.head().await?;
        let is_merging = writer.git_dir.join("MERGE_HEAD").exists();
        if head == commit && !is_merging && writer.uncommitted().await?.is_empty() {
            return Ok(());
        }
        let (scratch, _folder) = writer.with_scratch_index()?;
        let files = Repository::snapshot(&scratch).await?;
        let changed = writer.changed_paths(commit, &files).await?;
        let mut change = PendingChange::to_work_tree(&writer, Some(&self.worktree.managed.branch));
        change.locks.push(writer.common_dir.join(format!("{SET_ASIDE}.lock")));
        let work = async {
            if !changed.is_empty() {
                let saved = create_commit(&writer, &files, &[&head], "Set aside").await?;
                writer.run(&["update-ref", "--create-reflog", SET_ASIDE, &saved]).await?;
                let names = quote_paths(&changed);
                self.step.notice(format!(
                    "what {origin} left in {names} is set aside as commit {saved}"
                ));
            }
            // Staging the files first makes the reset remove new ones too. Unlike `git clean`, this
            // spares those that only the discarded `.gitignore` ignores.
            writer.run(&["read-tree", "--reset", &files]).await?;
            writer.run(&["reset", "--quiet", "--hard", commit]).await?;
            Conflicts::file(&writer).remove()
        };
        writer.run_change(change, work).await
    }

    async fn message(&self, tip: &str) -> Result<String> {
        if let Some(message) = &self.message {
            return Ok(message.clone());
        }
        let range = format!("{tip}..HEAD");
        let args = [
            "rev-list",
            "--reverse",
            "--no-merges",
            "--no-commit-header",
            "--format=%B%x00",
            &range,
            "--",
        ];
        let all = self.repo.run(&args).await?;
        let own: Vec<_> = all
            .split('\0')
            .map(str::trim)
            .filter(|text| !["", UNCOMMITTED].contains(text))
            .collect();
        Ok(if own.is_empty() {
            format!("Land {}", self.worktree.managed.branch)
        } else {
            own.join("\n\n")
        })
    }

    /// Moves the worktree's branch to `landed`, which has the same files, so that later work builds
    /// on it.
    async fn mark_landed(&self, landed: &str) -> Result<()> {
        let writer = Writer::acquire(&self.repo).await?;
        let head = writer.head().await?;
        // They differ only if someone has committed here since a kill.
        if writer.tree_id(&head).await? == writer.tree_id(landed).await? {
            let args = ["update-ref", "-m", "smithers: landed", "HEAD", landed, &head];
            writer.change_work_tree(writer.run(&args)).await?;
        }
        self.worktree.managed.mark_landed(landed)
    }
}
