//! Making the commit object, with the repository's hooks and signing.

use anyhow::Result;
use smithers_core::Halt;

use super::index::Entries;
use super::listing::stage;
use crate::draft::{Draft, create_final_commit};
use crate::files::remove_file;
use crate::hooks::{Approved, Hooks};
use crate::repository::{Repository, path_arg};
use crate::writer::Writer;

/// What the hooks have made of a draft.
pub(super) struct Created {
    /// The id of the tree.
    pub files: String,
    /// `None` if there is nothing to commit.
    pub commit: Option<String>,
}

/// Writes a commit of `draft`. It moves no branch and stages nothing.
pub(super) async fn create(
    repo: &Repository,
    hooks: &Hooks<'_>,
    draft: &Draft,
    unstaged: &Entries,
    message: &str,
) -> Result<Created, Halt> {
    if draft.is_empty {
        return Ok(Created { files: draft.files.clone(), commit: None });
    }
    let mut approved = Approved { files: draft.files.clone(), message: message.to_owned() };
    if hooks.judge_commits() {
        approved = run_hooks(repo, hooks, &draft.files, unstaged, message).await?;
    }
    let Approved { files, message } = approved;
    if files != draft.files {
        let writer = Writer::acquire(repo).await?;
        if writer.change_work_tree(writer.draft_tree(files.clone())).await?.is_empty {
            return Ok(Created { files, commit: None });
        }
    }
    let commit = create_final_commit(repo, &files, &draft.parents, &message, hooks.signs).await?;
    Ok(Created { files, commit: Some(commit) })
}

/// The hooks get an index of their own, as the user's may hold more than the commit will.
async fn run_hooks(
    repo: &Repository,
    hooks: &Hooks<'_>,
    files: &str,
    unstaged: &Entries,
    message: &str,
) -> Result<Approved, Halt> {
    let index = repo.git_dir.join("smithers-index");
    remove_file(&index.with_extension("lock"))?;
    let (scratch, _folder) = repo.with_scratch_index()?;
    // `read-tree` alone would leave an empty file as merely intended to be added.
    stage(&scratch, unstaged).await?;
    scratch.run(&["read-tree", "--reset", files]).await?;
    // A hook in a sandbox cannot see the temporary folder.
    std::fs::copy(scratch.env.get("GIT_INDEX_FILE").unwrap_or_default(), &index)?;
    let mut git = repo.git.clone();
    git.env = git.env.set("GIT_INDEX_FILE", path_arg(&index)?);
    let approved = hooks.before_commit(&git, message).await;
    remove_file(&index)?;
    approved
}
