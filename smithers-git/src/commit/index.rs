//! Bringing the user's index in line with a commit.
//!
//! This waits until the hooks have passed. Work that stayed staged after a refusal would slip into
//! the user's next commit, even once it had been undone.

use std::path::PathBuf;

use anyhow::Result;
use smithers_checkpoints::Entry;

use super::listing::stage;
use crate::draft::Draft;
use crate::file_diff::FileDiff;
use crate::writer::Writer;

/// What a draft has yet to stage.
pub(super) enum Unstaged {
    /// A path with no entry is removed.
    Entries(Vec<(PathBuf, Option<Entry>)>),
    Everything,
}

/// Stages what `draft` has not, and whatever the hooks changed to make it the tree `files`.
pub(super) async fn update(
    writer: &Writer,
    draft: &Draft,
    unstaged: Unstaged,
    files: &str,
) -> Result<()> {
    let work = async {
        match unstaged {
            Unstaged::Everything => _ = writer.run(&["read-tree", "--reset", files]).await?,
            Unstaged::Entries(entries) if entries.is_empty() && files == draft.files => {
                return Ok(());
            }
            Unstaged::Entries(entries) => {
                stage(writer, &entries).await?;
                stage(writer, &changes_by_hooks(writer, draft, files).await?).await?;
            }
        }
        writer.run_optional(&["update-index", "-q", "--refresh"]).await?;
        Ok(())
    };
    writer.change_work_tree(work).await
}

async fn changes_by_hooks(
    writer: &Writer,
    draft: &Draft,
    files: &str,
) -> Result<Vec<(PathBuf, Option<Entry>)>> {
    if files == draft.files {
        return Ok(Vec::new());
    }
    let diffs = FileDiff::between(writer, &draft.files, files).await?;
    Ok(diffs.into_iter().map(|diff| (diff.path, diff.new)).collect())
}
