//! Committing in two parts: writing the commit, and then moving the branch to it.
//!
//! A step records the commit's id in between, so that a resume can tell whether it has landed.

use std::fs;

use anyhow::{Result, anyhow, bail};
use smithers_core::Failure;

use crate::causes::quote_paths;
use crate::command::Git;
use crate::conflicts::Conflicts;
use crate::repository::Repository;
use crate::staging::{Listing, worktree_of};
use crate::writer::{PendingChange, Writer};

/// What a commit on top of `HEAD` would hold.
pub(crate) struct Draft {
    /// The id of its tree.
    pub files: String,
    /// `HEAD` if that has a commit, and then what is being merged.
    pub parents: Vec<String>,
    /// Whether there is nothing to commit.
    pub is_empty: bool,
}

impl Writer {
    /// Does `work`, which changes this work tree or its branch.
    pub async fn change_work_tree<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut change = PendingChange::to_work_tree(self, None);
        // In a reftable repository this names no real branch, but all have the same lock there.
        let head = fs::read_to_string(self.git_dir.join("HEAD")).unwrap_or_default();
        if let Some(reference) = head.trim_end().strip_prefix("ref: ") {
            change.locks.extend(PendingChange::to_reference(self, reference).locks);
        }
        self.run_change(change, work).await
    }

    /// Stages every change, and drafts a commit of that.
    pub async fn draft(&self, listing: &Listing) -> Result<Draft> {
        self.draft_in(self, listing).await
    }

    /// The same, but the changes are staged in the index of `git`.
    pub async fn draft_in(&self, git: &Git, listing: &Listing) -> Result<Draft> {
        if listing.has_conflicts || Conflicts::file(self).path.exists() {
            Conflicts::require_resolved(self).await?;
        }
        if !listing.nested.is_empty() {
            return Err(nested_repository_error(self, &listing.nested));
        }
        self.change_work_tree(async {
            // In the user's own checkout, it is they who told git to overlook a file.
            if worktree_of(self).is_some() {
                listing.stop_overlooking(self).await?;
            }
            let stage = async {
                git.run(&["add", "--all", "--sparse"]).await?;
                listing.write_tree(git).await
            };
            let (files, head) = tokio::join!(stage, self.head_and_tree());
            self.draft_on(files?, &head?).await
        })
        .await
    }

    /// Drafts a commit of the tree `files`. Call it inside [`Self::change_work_tree`].
    pub async fn draft_tree(&self, files: String) -> Result<Draft> {
        self.draft_on(files, &self.head_and_tree().await?).await
    }

    /// The two ids with a space between them, or nothing before the first commit.
    async fn head_and_tree(&self) -> Result<String> {
        self.run(&["log", "-1", "--ignore-missing", "--format=%H %T", "HEAD", "--"]).await
    }

    async fn draft_on(&self, files: String, head: &str) -> Result<Draft> {
        let head = head.split_once(' ');
        let mut parents: Vec<_> = head.iter().map(|(commit, _)| commit.to_string()).collect();
        for other in merge_heads(self).lines() {
            // A kill can come between a merge's commit and the removal of `MERGE_HEAD`.
            if !self.contains("HEAD", other).await? {
                parents.push(other.to_owned());
            }
        }
        let is_empty = match head {
            Some((_, tree)) => parents.len() == 1 && tree == files,
            None => self.run(&["ls-tree", &files]).await?.is_empty(),
        };
        if is_empty {
            self.end_merge().await?;
        }
        Ok(Draft { files, parents, is_empty })
    }

    /// Moves `HEAD` to the `commit` that was made of `draft`, unless it has moved since.
    pub async fn publish(&self, draft: &Draft, commit: &str) -> Result<()> {
        let parent = draft.parents.first().map_or("", String::as_str);
        let args = ["update-ref", "-m", "smithers: commit", "HEAD", commit, parent];
        self.change_work_tree(async {
            self.run(&args).await?;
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
    fs::read_to_string(repo.git_dir.join("MERGE_HEAD")).unwrap_or_default()
}

/// Writes a commit of `files` for Smithers' own use, and moves no branch.
pub(crate) async fn create_commit(
    repo: &Repository,
    files: &str,
    parents: &[impl AsRef<str>],
    message: &str,
) -> Result<String> {
    create_final_commit(repo, files, parents, message, false).await
}

/// The same for a commit that the user is to keep, which is signed if the repository `signs`.
pub(crate) async fn create_final_commit(
    repo: &Repository,
    files: &str,
    parents: &[impl AsRef<str>],
    message: &str,
    signs: bool,
) -> Result<String> {
    let mut args = vec!["commit-tree", if signs { "--gpg-sign" } else { "--no-gpg-sign" }, files];
    for parent in parents {
        args.extend(["-p", parent.as_ref()]);
    }
    let message = repo.supervision.secrets.redact(message.trim()).replace('\0', "\u{fffd}");
    match repo.run_with_stdin(&args, &format!("{message}\n")).await {
        Err(error) if signs => {
            let message = format!(
                "{error:#}\n`commit.gpgSign` is set; make the key usable without a prompt, then resume"
            );
            Err(Failure::new(message).into_setup_fault().into())
        }
        result => result,
    }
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
