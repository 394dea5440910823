//! What the engine calls where it needs to know of files.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use smithers_checkpoints::{Change, Outsiders};
use smithers_context::use_dir;
use smithers_core::engine::{FileTracking, FilesHook, NeedsStartFiles, StartHook, Step};
use smithers_core::{Failure, Halt, use_context};
use smithers_db::engine::git_dir_of;

use super::{NoCheckpoints, Tracker, change_files, note_files, resume};
use crate::worktree::relocate_own;
use crate::{facts, rollback};

/// What makes `<Try rollback>` work, and shows `stall_after` what a `<Task>` wrote. A runner
/// provides it as context.
pub fn files_hook() -> FilesHook {
    FilesHook(&Checkpoints)
}

struct Checkpoints;

impl FileTracking for Checkpoints {
    fn begin_rollback<'a>(&self, container: &'a Step) -> BoxFuture<'a, Result<(), Halt>> {
        Box::pin(rollback::begin(container))
    }

    fn track<'a>(
        &self,
        task: &'a Step,
        work: BoxFuture<'a, ()>,
    ) -> BoxFuture<'a, Result<(), Halt>> {
        Box::pin(async { change_files(task, &use_dir(), work).await })
    }

    fn roll_back<'a>(&self, container: &'a Step) -> BoxFuture<'a, Result<(), Halt>> {
        Box::pin(rollback::roll_back(container))
    }

    fn look<'a>(&self, ralph: &'a Step) -> BoxFuture<'a, Result<(), Halt>> {
        Box::pin(look(ralph))
    }
}

async fn look(ralph: &Step) -> Result<(), Halt> {
    if use_context::<NoCheckpoints>().is_some() {
        let message = "`stall_after` needs checkpoints to tell whether files change; turn them on, or remove it";
        return Err(Halt::Failed(Failure::new(message).into_setup_fault()));
    }
    let dir = use_dir();
    // Any other folder may be a whole disk, which only a step that works there is worth reading.
    if git_dir_of(&dir).is_none() {
        return Ok(());
    }
    match Tracker::of(ralph).directory(ralph, &dir).await {
        Some(directory) => {
            let present = directory.checkpoint(ralph).await;
            note_files(ralph, directory.files.root(), present.as_ref())
        }
        None => ralph.note_files(&dir, None),
    }
}

/// Takes the checkpoint that `<Commit>` and `<Diff />` compare with, before any code of the user's
/// has changed a file. In a program that has neither, the first one is a step's, so a workflow of
/// `<Task>`s pays nothing. A resume names the files that changed while the run was stopped.
pub fn start_hook() -> StartHook {
    StartHook(Arc::new(|step| Box::pin(async move { checkpoint_start(&step).await })))
}

async fn checkpoint_start(step: &Step) -> Result<(), Halt> {
    relocate_own(step).await?;
    let dir = use_dir();
    if !NeedsStartFiles::in_this_program()
        || step.recall_shared(facts::FIRST_CHECKPOINT)?.is_some()
        || git_dir_of(&dir).is_none()
    {
        resume::notice_changes(step).await;
        return Ok(());
    }
    let Some(directory) = Tracker::of(step).directory(step, &dir).await else { return Ok(()) };
    let Some(checkpoint) = directory.checkpoint(step).await else { return Ok(()) };
    let start = Change {
        id: step.new_moment(),
        node: step.id(),
        path: String::new(),
        dir: directory.files.root().to_owned(),
        before: checkpoint.clone(),
        after: Some(checkpoint),
        ended: Some(step.new_moment()),
        is_shared: false,
        outsiders: Outsiders::default(),
    };
    step.save_change(start.to_row()?);
    step.remember_shared(facts::FIRST_CHECKPOINT, &start)
}
