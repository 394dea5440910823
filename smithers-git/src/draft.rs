//! Committing in two parts: writing the commit, and then moving the branch to it.
//!
//! A step records the commit's id in between, so that a resume can tell whether it has landed.

use anyhow::{Result, anyhow, bail};
use smithers_core::Failure;

use crate::causes::quote_paths;
use crate::conflicts::Conflicts;
use crate::repository::Repository;
use crate::writer::{PendingChange, Writer};

/// A commit that no branch has yet.
pub(crate) struct Draft {
    pub commit: String,
    parent: Option<String>,
}

impl Writer {
    /// Does `work`, which changes this work tree or its branch.
    pub async fn change_work_tree<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.run_change(PendingChange::to_work_tree(self, self.branch().await?.as_ref()), work)
            .await
    }

    /// Commits everything, unless there is nothing to commit. That makes it safe to repeat.
    pub async fn commit_all(&self, message: &str) -> Result<()> {
        match self.draft(message).await? {
            Some(draft) => self.publish(&draft).await,
            None => Ok(()),
        }
    }

    /// Writes a commit of every change. `None` if there is nothing to commit.
    pub async fn draft(&self, message: &str) -> Result<Option<Draft>> {
        Conflicts::require_resolved(self).await?;
        let mut nested = self.list(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        nested.retain(|path| path.ends_with('/'));
        if !nested.is_empty() {
            return Err(nested_repository_error(self, &nested));
        }
        let parent = self.resolve("HEAD").await?;
        self.change_work_tree(async {
            self.run(&["add", "--all"]).await?;
            self.draft_tree(&self.run(&["write-tree"]).await?, parent, message).await
        })
        .await
    }

    /// Writes a commit of the tree `files`. Call it inside [`Self::change_work_tree`].
    pub async fn draft_tree(
        &self,
        files: &str,
        parent: Option<String>,
        message: &str,
    ) -> Result<Option<Draft>> {
        let merged = merge_heads(self);
        let mut parents: Vec<&str> = parent.as_deref().into_iter().collect();
        for other in merged.lines() {
            // A kill can come between a merge's commit and the removal of `MERGE_HEAD`.
            if !self.contains("HEAD", other).await? {
                parents.push(other);
            }
        }
        let is_empty = match parents[..] {
            [] => self.run(&["ls-tree", files]).await?.is_empty(),
            [only] => self.tree_id(only).await? == files,
            _ => false,
        };
        if is_empty {
            self.end_merge().await?;
            return Ok(None);
        }
        let commit = create_commit(self, files, &parents, message).await?;
        Ok(Some(Draft { commit, parent }))
    }

    /// Moves `HEAD` to the draft, unless it has moved since.
    pub async fn publish(&self, draft: &Draft) -> Result<()> {
        let parent = draft.parent.as_deref().unwrap_or_default();
        self.change_work_tree(async {
            self.run(&["update-ref", "-m", "smithers: commit", "HEAD", &draft.commit, parent])
                .await?;
            self.end_merge().await
        })
        .await
    }

    /// Clears the state of a merge that is under way, and leaves the files as they are.
    pub async fn end_merge(&self) -> Result<()> {
        if !merge_heads(self).is_empty() {
            self.run(&["merge", "--quit"]).await?;
        }
        Conflicts::file(self).remove()
    }
}

/// The commits that are being merged in, one on each line.
pub(crate) fn merge_heads(repo: &Repository) -> String {
    std::fs::read_to_string(repo.git_dir.join("MERGE_HEAD")).unwrap_or_default()
}

/// Writes a commit of `files`, and moves no branch.
pub(crate) async fn create_commit(
    repo: &Repository,
    files: &str,
    parents: &[&str],
    message: &str,
) -> Result<String> {
    let mut args = vec!["commit-tree", "--no-gpg-sign", files];
    for &parent in parents {
        args.extend(["-p", parent]);
    }
    let message = repo.supervision.secrets.redact(message.trim()).replace('\0', "\u{fffd}");
    repo.run_with_stdin(&args, &format!("{message}\n")).await
}

pub(crate) fn require_message(message: &str) -> Result<()> {
    if message.trim().is_empty() {
        bail!("`message` is empty; say what the commit does");
    }
    Ok(())
}

pub(crate) async fn require_identity(repo: &Repository) -> Result<()> {
    for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
        if !repo.run_unchecked(&["var", role], "").await?.ending.success() {
            let failure = Failure::new(
                "git does not know whom to name in a commit; set `git config user.name` and \
                 `git config user.email`, then resume",
            );
            return Err(failure.into_setup_fault().into());
        }
    }
    Ok(())
}

pub(crate) fn nested_repository_error<'a>(
    repo: &Repository,
    folders: impl IntoIterator<Item = &'a String>,
) -> anyhow::Error {
    anyhow!(
        "in `{}`, a commit would leave out the files of the nested repository {}; remove its \
         `.git`, ignore it or make it a submodule, then resume",
        repo.dir.display(),
        quote_paths(folders)
    )
}
