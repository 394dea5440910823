//! The `<Diff />` step.

use std::collections::HashSet;
use std::fs;

use anyhow::Result;
use smithers_checkpoints::{Change, Checkpoint, FilePatch, Reason, redact_patch};
use smithers_context::use_dir;
use smithers_core::engine::{Step, StepOptions, step};
use smithers_core::{Callback, Failure, Halt, Workflow, component, use_context, use_db};

use crate::landing::real_base;
use crate::limits::{MAX_DIFF_BYTES, MAX_FILES_LEFT_OUT_OF_A_DIFF};
use crate::protect::require_checkpoint;
use crate::repository::{Repository, path_arg};
use crate::staging::Listing;
use crate::timeline::Timeline;
use crate::worktree::EnclosingWorktree;

/// The kind of its attempts.
pub(crate) const KIND: &str = "diff";

/// The line with which [`Diff`] says that it was too long to show every change.
pub const DIFF_CUT_SHORT: &str =
    "[The diff is too long. These changes are left out or cut short; read the files:]";

/// Gives the enclosing worktree's change from its base, or else the execution's, as a patch for a
/// prompt.
///
/// It is empty if nothing has changed. It is redacted and bounded, and says what it leaves out.
#[component]
pub fn Diff(
    /// Gives what is left of this other execution's change instead: from its start until now, in the
    /// files that changed while it ran.
    execution: Option<String>,
    /// Receives the result.
    on_finished: Option<Callback<String>>,
    /// Observes a failure, which goes on up regardless.
    on_error: Option<Callback<Failure>>,
) -> Workflow<String> {
    step(StepOptions { on_finished, on_error, ..StepOptions::default() }, async move |step| {
        let attempt = step.attempt(KIND).await?;
        attempt.end(describe(&step, execution.as_deref()).await)
    })
}

async fn describe(step: &Step, other: Option<&str>) -> Result<String, Halt> {
    let (patch, notes) = match (other, use_context::<EnclosingWorktree>()) {
        (Some(other), _) => of_other_execution(step, other).await?,
        (None, Some(worktree)) => (of_worktree(&worktree).await?, Vec::new()),
        (None, None) => of_execution(step).await?,
    };
    let secrets = step.secrets().redactor();
    // A secret that was cut short would no longer be recognised, so this comes first.
    let mut text = abridge(&redact_patch(patch.as_bytes(), &secrets));
    for mut note in notes {
        secrets.redact(&mut note);
        text += &format!("[{note}]\n");
    }
    Ok(text)
}

/// The base is a commit, so it is the user's git that compares the files with it.
async fn of_worktree(worktree: &EnclosingWorktree) -> Result<String> {
    let repo = worktree.managed.repo().await?;
    let (git, folder) = repo.with_scratch_index()?;
    let mut files = Repository::snapshot(&git).await?;
    if !worktree.managed.copied()?.is_empty() {
        files = Listing::read(&repo).await?.write_tree(&git).await?;
    }
    let base = real_base(worktree, &repo, &files).await?;
    let patch = folder.path().join("patch");
    let output = format!("--output={}", path_arg(&patch)?);
    git.run(&["diff-tree", "-r", "--patch", &output, &base, &files]).await?;
    Ok(String::from_utf8_lossy(&fs::read(patch)?).into_owned())
}

/// The patch, and what a reader must know of its gaps.
async fn of_execution(step: &Step) -> Result<(String, Vec<String>), Halt> {
    let (files, now) = require_checkpoint(step, &use_dir(), "`<Diff />`").await?;
    let timeline = Timeline::of(step, files.root()).await?;
    let start = timeline.start().unwrap_or(&now);
    let differences = files.store().diff(start, &now).await?;

    let mut notes = Vec::new();
    if timeline.begins_late(step).await? {
        notes.push("What steps changed before the first checkpoint is not shown.".to_owned());
    }
    notes.extend(not_compared(start, &now));
    Ok((files.store().readable_patch(&differences).await?, notes))
}

async fn of_other_execution(step: &Step, id: &str) -> Result<(String, Vec<String>), Halt> {
    let (files, now) = require_checkpoint(step, &use_dir(), "`<Diff />`").await?;
    let changes = Change::in_dir(&use_db().with_execution(id), files.root(), 0).await?;
    let Some(first) = changes.first() else {
        let dir = files.root().display();
        let message = format!(
            "run {id} has no checkpoints of `{dir}`, so its change cannot be shown; it may have \
             been pruned, or have worked in another folder"
        );
        return Err(Failure::new(message).into());
    };
    let mut differences = files.store().diff(&first.before, &now).await?;
    // A step that was killed has no end, and may have changed any file.
    if changes.iter().all(|change| change.after.is_some())
        && let Some(last) = changes.iter().max_by_key(|change| change.ended)
        && let Some(end) = &last.after
    {
        let changed = files.store().diff_uncounted(&first.before, end).await?;
        let paths: HashSet<_> = changed.iter().map(|difference| &difference.path).collect();
        differences.retain(|difference| paths.contains(&difference.path));
    }
    Ok((files.store().readable_patch(&differences).await?, not_compared(&first.before, &now)))
}

/// Notes on the files that either checkpoint leaves out.
fn not_compared(start: &Checkpoint, now: &Checkpoint) -> Vec<String> {
    let mut notes = Vec::new();
    for left_out in start.left_out.iter().chain(&now.left_out) {
        let note = format!("{:?} is not compared, as {}.", left_out.path, left_out.reason);
        if left_out.reason != Reason::Own && !notes.contains(&note) {
            notes.push(note);
        }
        if notes.len() >= MAX_FILES_LEFT_OUT_OF_A_DIFF {
            notes.push("More files may not have been compared.".to_owned());
            break;
        }
    }
    notes
}

/// Keeps the files that fit whole, and the first lines of one that does not.
fn abridge(patch: &str) -> String {
    let mut text = String::new();
    let mut left_out = Vec::new();
    for part in FilePatch::all(patch.as_bytes()) {
        if text.len() + part.0.len() <= MAX_DIFF_BYTES {
            text += &part.text();
        } else {
            left_out.push(part);
        }
    }
    let Some(first) = left_out.first() else { return text };
    for line in first.text().split_inclusive('\n') {
        if text.len() + line.len() > MAX_DIFF_BYTES {
            break;
        }
        text += line;
    }
    text += &format!("{DIFF_CUT_SHORT}\n");
    for part in left_out.iter().take(MAX_FILES_LEFT_OUT_OF_A_DIFF) {
        text += &format!("[{}]\n", part.names());
    }
    if left_out.len() > MAX_FILES_LEFT_OUT_OF_A_DIFF {
        text += &format!("[and {} more]\n", left_out.len() - MAX_FILES_LEFT_OUT_OF_A_DIFF);
    }
    text
}
