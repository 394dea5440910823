//! The `<Commit>` step.

use smithers_context::use_dir;
use smithers_core::engine::{Step, StepOptions, step};
use smithers_core::{Callback, Failure, Halt, Workflow, component};

use crate::changes::change_files;
use crate::draft::{require_identity, require_message};
use crate::writer::Writer;
use crate::{facts, open_repository, worktree};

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
        attempt.end(change_files(&step, &use_dir(), commit_once(&step, &message)).await.flatten())
    })
}

async fn commit_once(step: &Step, message: &str) -> Result<Option<String>, Halt> {
    require_message(message)?;
    let repo = open_repository(step).await?;
    require_identity(&repo).await?;
    worktree::break_stale_locks(&repo).await?;
    let writer = Writer::acquire(&repo).await?;
    // A kill may have come after the branch moved and before the step's end was recorded.
    if let Some(planned) = step.recall(facts::PLANNED_COMMIT)?
        && let Some(head) = repo.resolve("HEAD").await?
        && repo.contains(&head, &planned).await?
    {
        writer.change_work_tree(writer.end_merge()).await?;
        return Ok(Some(planned));
    }
    let Some(draft) = writer.draft(message).await? else { return Ok(None) };
    step.remember(facts::PLANNED_COMMIT, &draft.commit)?;
    step.sync().await?;
    writer.publish(&draft).await?;
    Ok(Some(draft.commit))
}
