//! Bringing the user's index in line with a commit.
//!
//! This waits until the hooks have passed. Work that stayed staged after a refusal would slip into
//! the user's next commit, even once it had been undone.

use std::path::PathBuf;

use anyhow::Result;
use smithers_checkpoints::Entry;

use super::listing::{files_of, lines, stage, unquote};
use crate::draft::Draft;
use crate::file_diff::FileDiff;
use crate::writer::Writer;

/// Changes to the index. A path with no entry is removed.
pub(super) type Entries = Vec<(PathBuf, Option<Entry>)>;

/// What would make the index equal to `draft`. Only this is staged later, so that what the user
/// stages while the hooks run is kept.
pub(super) async fn lacking(writer: &Writer, draft: &Draft) -> Result<Entries> {
    let differing = [
        "diff-index",
        "--cached",
        "--name-only",
        "--ita-invisible-in-index",
        "--ignore-submodules=none",
        &draft.files,
    ];
    let files = files_of(writer, Some(&draft.files)).await?;
    let mut entries = Vec::new();
    for name in lines(writer, &differing).await? {
        let path = unquote(&name);
        let entry = files.get(&path).cloned();
        entries.push((path, entry));
    }
    Ok(entries)
}

/// Stages `entries`, and whatever the hooks changed to make the tree `files` of `draft`.
pub(super) async fn update(
    writer: &Writer,
    draft: &Draft,
    entries: &Entries,
    files: &str,
) -> Result<()> {
    let mut by_hooks = Entries::new();
    if files != draft.files {
        let diffs = FileDiff::between(writer, &draft.files, files).await?;
        by_hooks.extend(diffs.into_iter().map(|diff| (diff.path, diff.new)));
    }
    if entries.is_empty() && by_hooks.is_empty() {
        return Ok(());
    }
    // If the user has committed meanwhile, the draft cannot be published.
    if writer.resolve("HEAD").await?.as_ref() != draft.parents.first() {
        return Ok(());
    }
    let work = async {
        stage(writer, entries).await?;
        stage(writer, &by_hooks).await?;
        writer.run_optional(&["update-index", "-q", "--refresh"]).await?;
        Ok(())
    };
    writer.change_work_tree(work).await
}
