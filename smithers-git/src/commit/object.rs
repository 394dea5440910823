//! Making the commit object, with the repository's hooks and signing.

use anyhow::Result;
use smithers_core::Halt;

use super::listing::stage;
use crate::draft::{Draft, create_final_commit};
use crate::file_diff::FileDiff;
use crate::files::remove_file;
use crate::hooks::{Approved, Hooks};
use crate::repository::{Repository, path_arg};
use crate::writer::Writer;

/// Writes a commit of `draft`, and moves no branch. `None` if there is nothing to commit.
pub(super) async fn create(
    repo: &Repository,
    hooks: &Hooks<'_>,
    draft: &Draft,
    message: &str,
) -> Result<Option<String>, Halt> {
    if draft.is_empty {
        return Ok(None);
    }
    let mut approved = Approved { files: draft.files.clone(), message: message.to_owned() };
    if hooks.judge_commits() {
        approved = run_hooks(repo, hooks, &draft.files, message).await?;
    }
    let Approved { files, message } = approved;
    if files != draft.files {
        // Otherwise the user's index would undo what a hook has staged.
        let diffs = FileDiff::between(repo, &draft.files, &files).await?;
        let staged: Vec<_> = diffs.into_iter().map(|diff| (diff.path, diff.new)).collect();
        let writer = Writer::acquire(repo).await?;
        let work = async {
            stage(&writer, &staged).await?;
            writer.draft_tree(files.clone()).await
        };
        if writer.change_work_tree(work).await?.is_empty {
            return Ok(None);
        }
    }
    Ok(Some(create_final_commit(repo, &files, &draft.parents, &message, hooks.signs).await?))
}

/// The hooks get an index of their own, as the user's may hold more than the commit will.
async fn run_hooks(
    repo: &Repository,
    hooks: &Hooks<'_>,
    files: &str,
    message: &str,
) -> Result<Approved, Halt> {
    let index = repo.git_dir.join("smithers-index");
    remove_file(&index.with_extension("lock"))?;
    let (scratch, _folder) = repo.with_scratch_index()?;
    scratch.run(&["read-tree", "--reset", files]).await?;
    // A hook in a sandbox cannot see the temporary folder.
    std::fs::copy(scratch.env.get("GIT_INDEX_FILE").unwrap_or_default(), &index)?;
    let mut git = repo.git.clone();
    git.env = git.env.set("GIT_INDEX_FILE", path_arg(&index)?);
    let approved = hooks.before_commit(&git, message).await;
    remove_file(&index)?;
    approved
}
