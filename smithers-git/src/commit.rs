//! Committing everything in a work tree.

use anyhow::{Result, bail};
use smithers_core::engine::{Step, StepOptions, step};
use smithers_core::{Callback, Failure, Halt, Workflow, component};

use crate::causes::listed;
use crate::changes::change_files;
use crate::conflicts::Conflicts;
use crate::facts;
use crate::tree::Tree;
use crate::writer::{Change, Writer};
use crate::{open_tree, worktree};
use smithers_context::use_dir;

/// Commits every change in the work tree of its directory, new files included.
///
/// It gives the commit's id, or `None` if nothing had changed. It concludes a merge that is under
/// way, and fails with a [`Conflict`](crate::Conflict) while one is unresolved. No hook runs.
#[component]
pub fn Commit(
    /// The commit message.
    message: String,
    /// Receives the result.
    on_finished: Option<Callback<Option<String>>>,
    /// Observes a failure, which goes on up regardless.
    on_error: Option<Callback<Failure>>,
) -> Workflow<Option<String>> {
    step(StepOptions { on_finished, on_error, ..StepOptions::default() }, async move |step| {
        let attempt = step.attempt("commit").await?;
        attempt.end(change_files(&step, &use_dir(), commit_once(&step, &message)).await)
    })
}

async fn commit_once(step: &Step, message: &str) -> Result<Option<String>, Halt> {
    require_message(message)?;
    let tree = open_tree(step).await?;
    require_identity(&tree).await?;
    worktree::break_stale_locks(&tree).await?;
    let writer = Writer::enter(&tree).await?;
    if let (Some(planned), Some(head)) =
        (step.recall(facts::PLANNED_COMMIT)?, tree.resolve("HEAD").await?)
        && tree.contains(&head, &planned).await?
    {
        writer.on_tree(writer.end_merge()).await?;
        return Ok(Some(planned));
    }
    let Some(draft) = writer.draft(message).await? else { return Ok(None) };
    step.remember(facts::PLANNED_COMMIT, &draft.commit)?;
    step.sync().await?;
    writer.publish(&draft).await?;
    Ok(Some(draft.commit))
}

/// A commit that no branch has yet.
struct Draft {
    commit: String,
    parent: Option<String>,
}

impl Writer {
    /// Does `work`, which changes this work tree or its branch.
    pub async fn on_tree<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.make(Change::to_tree(self, self.branch().await?.as_ref()), work).await
    }

    /// Commits everything, unless there is nothing to commit. That makes it safe to repeat.
    pub async fn commit_all(&self, message: &str) -> Result<()> {
        match self.draft(message).await? {
            Some(draft) => self.publish(&draft).await,
            None => Ok(()),
        }
    }

    async fn draft(&self, message: &str) -> Result<Option<Draft>> {
        Conflicts::require_resolved(self).await?;
        let mut nested = self.list(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        nested.retain(|path| path.ends_with('/'));
        if !nested.is_empty() {
            bail!(
                "in `{}`, a commit would leave out the files of the nested repository {}; remove its \
                 `.git`, ignore it or make it a submodule, then resume",
                self.dir.display(),
                listed(&nested)
            );
        }
        let parent = self.resolve("HEAD").await?;
        self.on_tree(async {
            self.run(&["add", "--all"]).await?;
            let files = self.run(&["write-tree"]).await?;
            let merged = merge_heads(self);
            let mut parents: Vec<&str> = parent.as_deref().into_iter().collect();
            for other in merged.lines() {
                // A kill can come between a merge's commit and the removal of `MERGE_HEAD`.
                if !self.contains("HEAD", other).await? {
                    parents.push(other);
                }
            }
            let is_empty = match parents[..] {
                [] => self.run(&["ls-files"]).await?.is_empty(),
                [only] => self.files_of(only).await? == files,
                _ => false,
            };
            if is_empty {
                return self.end_merge().await.map(|()| None);
            }
            let commit = create_commit(self, &files, &parents, message).await?;
            Ok(Some(Draft { commit, parent: parent.clone() }))
        })
        .await
    }

    async fn publish(&self, draft: &Draft) -> Result<()> {
        let parent = draft.parent.as_deref().unwrap_or_default();
        self.on_tree(async {
            self.run(&["update-ref", "-m", "smithers: commit", "HEAD", &draft.commit, parent])
                .await?;
            self.end_merge().await
        })
        .await
    }

    async fn end_merge(&self) -> Result<()> {
        if !merge_heads(self).is_empty() {
            self.run(&["merge", "--quit"]).await?;
        }
        Conflicts::note(self).remove()
    }
}

/// The commits that are being merged in, one on each line.
pub(crate) fn merge_heads(tree: &Tree) -> String {
    std::fs::read_to_string(tree.git_dir.join("MERGE_HEAD")).unwrap_or_default()
}

/// Writes a commit of `files`, and moves no branch.
pub(crate) async fn create_commit(
    tree: &Tree,
    files: &str,
    parents: &[&str],
    message: &str,
) -> Result<String> {
    let mut args = vec!["commit-tree", "--no-gpg-sign", files];
    args.extend(parents.iter().flat_map(|&parent| ["-p", parent]));
    let message = tree.supervision.secrets.redact(message.trim()).replace('\0', "\u{fffd}");
    tree.feed(&args, &format!("{message}\n")).await
}

pub(crate) fn require_message(message: &str) -> Result<()> {
    if message.trim().is_empty() {
        bail!("`message` is empty; say what the commit does");
    }
    Ok(())
}

pub(crate) async fn require_identity(tree: &Tree) -> Result<()> {
    for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
        if !tree.attempt(&["var", role], "").await?.ending.success() {
            let failure = Failure::new(
                "git does not know whom to name in a commit; set `git config user.name` and \
                 `git config user.email`, then resume",
            );
            return Err(failure.into_setup_fault().into());
        }
    }
    Ok(())
}
