//! The one function through which every step that may change files does its work, between two
//! checkpoints.

mod result;
mod resume;
mod tracker;

use std::path::Path;
use std::sync::Arc;

use smithers_checkpoints::Change;
use smithers_context::use_dir;
use smithers_core::engine::{StartHook, Step};
use smithers_core::{Halt, use_db};
use smithers_db::engine::git_dir_of;
use tracing::Instrument;

pub use self::result::{ChangeKind, Changes, FileChange, changes_of};
pub use self::tracker::NoCheckpoints;
pub(crate) use self::tracker::{Freshness, Tracker};
use crate::{facts, operation};

/// Does `work`, with which `step` may change the files in `dir`.
///
/// Each attempt of an agent, a command, a commit or a merge goes through here. So does one on a
/// remote worker, whose changes are back in `dir` by the time that `work` ends. A checkpoint that
/// cannot be taken gives a notice, and does not stop the work.
pub async fn change_files<T>(
    step: &Step,
    dir: &Path,
    work: impl Future<Output = T>,
) -> Result<T, Halt> {
    let span = tracing::debug_span!("change_files", step = step.path(), dir = %dir.display());
    let work = operation::watch(step, dir, Box::pin(work.instrument(span)));
    let tracker = Tracker::of(step);
    let Some(directory) = tracker.directory(step, dir).await else {
        return work.await;
    };
    let presence = directory.enter();
    let Some(before) = directory.checkpoint(step, Freshness::Recent).await else {
        return work.await;
    };

    let mut changes = step.recall(facts::CHANGES)?.unwrap_or_default();
    let root = directory.files.root();
    for cut_short in
        changes.iter_mut().filter(|change| change.after.is_none() && change.dir == root)
    {
        // What the user has written since the kill is not this step's work.
        cut_short.after = Some(match use_db().killed_at(cut_short.id).await? {
            Some(at) => directory.files.at_the_kill(&cut_short.before, before.clone(), at).await?.0,
            None => before.clone(),
        });
        cut_short.ended = Some(step.new_moment());
        step.save_change(cut_short.to_row()?);
    }
    let mut change = Change {
        id: step.new_moment(),
        node: step.id(),
        path: step.path(),
        dir: root.to_owned(),
        before,
        after: None,
        ended: None,
        is_shared: presence.is_shared(),
    };
    save(step, &mut changes, &change)?;
    // Without this, a kill would leave no record of the files as the work found them.
    step.sync().await?;

    let value = work.await?;
    change.after = directory.checkpoint(step, Freshness::New).await;
    change.ended = change.after.is_some().then(|| step.new_moment());
    change.is_shared = presence.is_shared();
    // The work may have begun changes of its own, in other directories.
    let mut changes = step.recall(facts::CHANGES)?.unwrap_or_default();
    save(step, &mut changes, &change)?;
    Ok(value)
}

/// Stores `change` as a row, and among the step's own `changes`.
fn save(step: &Step, changes: &mut Vec<Change>, change: &Change) -> Result<(), Halt> {
    step.save_change(change.to_row()?);
    changes.retain(|earlier| earlier.id != change.id);
    changes.push(change.clone());
    step.remember(facts::CHANGES.in_place(), changes)
}

/// Takes the checkpoint that an execution in a repository begins with, before any code of the user's
/// has changed a file. Elsewhere the first step's does, so that a workflow with none pays nothing.
/// A resume names the files that changed while the run was stopped.
pub fn start_hook() -> StartHook {
    StartHook(Arc::new(|step| Box::pin(async move { checkpoint_start(&step).await })))
}

async fn checkpoint_start(step: &Step) -> Result<(), Halt> {
    let dir = use_dir();
    if step.recall_shared(facts::FIRST_CHECKPOINT)?.is_some() || git_dir_of(&dir).is_none() {
        resume::notice_changes(step).await;
        return Ok(());
    }
    let Some(directory) = Tracker::of(step).directory(step, &dir).await else { return Ok(()) };
    // If this fails, so does the checkpoint, which says why.
    _ = directory.files.forget_ignored_files().await;
    let Some(checkpoint) = directory.checkpoint(step, Freshness::New).await else { return Ok(()) };
    let start = Change {
        id: step.new_moment(),
        node: step.id(),
        path: String::new(),
        dir: directory.files.root().to_owned(),
        before: checkpoint.clone(),
        after: Some(checkpoint),
        ended: Some(step.new_moment()),
        is_shared: false,
    };
    step.save_change(start.to_row()?);
    step.remember_shared(facts::FIRST_CHECKPOINT, &start)
}
