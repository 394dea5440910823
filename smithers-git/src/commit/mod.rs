//! The `<Commit>` step.

mod guard;
mod index;
pub(crate) mod listing;
mod object;
mod select;
pub(crate) mod versions;

use std::path::PathBuf;

use smithers_context::use_dir;
use smithers_core::engine::{Step, StepOptions, step};
use smithers_core::{Callback, Failure, Halt, Workflow, component};
use smithers_process::limits::COMMAND_TIMEOUT;

use self::guard::{refusal, refuse_other_branch, refuse_users_operation};
use self::index::Entries;
use self::listing::{lines, stage, unquote};
use self::select::{Evidence, Selection, select};
use crate::changes::{Tracker, change_files};
use crate::conflicts::Conflicts;
use crate::draft::{Draft, require_identity, require_message};
use crate::hooks::Hooks;
use crate::landing::return_to_branch;
use crate::lock::lock;
use crate::notice::{list_some, quote_path};
use crate::protect::require_checkpoint;
use crate::staging::{Listing, worktree_of};
use crate::timeline::{Timeline, own_files};
use crate::writer::Writer;
use crate::{facts, open_repository, worktree};

/// Commits what has changed in the work tree of its directory since the execution began.
///
/// It leaves out what the user had not committed by then, what was ignored then, and the run's own
/// log. It gives the commit's id, or `None` if there was nothing to commit. The repository's
/// hooks run and its signing holds; a hook's refusal is a [`HookFailed`](crate::HookFailed).
///
/// It concludes a merge that the workflow began, and fails with a [`Conflict`](crate::Conflict)
/// while that is unresolved. It refuses during the user's merge or rebase, and on a branch that no
/// `<Command>` or `<Task>` switched to.
#[component]
pub fn Commit(
    /// The commit message.
    message: String,
    /// Takes everything that `git add --all` would, the user's own changes too.
    all: bool,
    /// Runs none of the repository's hooks.
    no_verify: bool,
    /// Receives the result.
    on_finished: Option<Callback<Option<String>>>,
    /// Observes a failure, which goes on up regardless.
    on_error: Option<Callback<Failure>>,
) -> Workflow<Option<String>> {
    step(StepOptions { on_finished, on_error, ..StepOptions::default() }, async move |step| {
        let attempt = step.attempt("commit").await?;
        let commit = Box::pin(commit_once(&step, &message, all, no_verify));
        attempt.end(change_files(&step, &use_dir(), commit).await.flatten())
    })
}

async fn commit_once(
    step: &Step,
    message: &str,
    all: bool,
    no_verify: bool,
) -> Result<Option<String>, Halt> {
    require_message(message)?;
    let repo = open_repository(step).await?;
    require_identity(&repo).await?;
    // Hooks may be slow, so they run without the writer's lock, which all work trees share.
    let _turn = step.unless_interrupted(lock(&repo.git_dir.join("smithers/commit.lock"))).await??;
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
    let timeline = Timeline::of(step, &repo.dir).await?;
    // Nothing in a worktree is the user's.
    let worktree = worktree_of(&repo);
    if worktree.is_none() {
        refuse_users_operation(step, &repo).await?;
    }
    if let Err(refusal) = refuse_other_branch(&repo, &timeline).await {
        let Some(worktree) = &worktree else { return Err(refusal) };
        return_to_branch(step, &writer, &worktree.managed.branch).await?;
    }
    let (draft, unstaged) = if worktree.is_some() {
        report_left_out(step, &writer, &Selection::default());
        (writer.draft(&Listing::read(&writer).await?).await?, Entries::new())
    } else if all {
        report_left_out(step, &writer, &Selection::default());
        let (scratch, _folder) = writer.with_scratch_index()?;
        let draft = writer.draft_in(&scratch, &Listing::read(&writer).await?).await?;
        let unstaged = index::lacking(&writer, &draft).await?;
        (draft, unstaged)
    } else {
        draft_own_work(step, &writer, &timeline).await?
    };
    drop(writer);
    let hooks = Hooks::read(step, &repo, no_verify, COMMAND_TIMEOUT).await?;
    let created = object::create(&repo, &hooks, &draft, &unstaged, message).await?;
    // This comes before the branch moves, so that no kill leaves an index which would undo the commit.
    index::update(&Writer::acquire(&repo).await?, &draft, &unstaged, &created.files).await?;
    let Some(commit) = created.commit else { return Ok(None) };

    let args = [
        "diff-tree",
        "-r",
        "--root",
        "--diff-merges=first-parent",
        "--no-commit-id",
        "--name-only",
        &commit,
    ];
    let files: Vec<_> = lines(&repo, &args).await?.iter().map(|name| unquote(name)).collect();
    step.remember(facts::PLANNED_COMMIT, &commit)?;
    step.sync().await?;
    Writer::acquire(&repo).await?.publish(&draft, &commit).await?;
    if !files.is_empty() {
        step.notice(format!("committed {}", name_files(step, &files)));
    }
    hooks.after_commit().await;
    Ok(Some(commit))
}

async fn draft_own_work(
    step: &Step,
    writer: &Writer,
    timeline: &Timeline,
) -> Result<(Draft, Entries), Halt> {
    Conflicts::require_resolved(writer).await?;
    let selection = select_own_work(step, writer, timeline).await?;
    if !selection.overlapping.is_empty() {
        return Err(refusal(format!(
            "your uncommitted edits to {} overlap the run's; commit those files yourself, or give \
             the `<Commit>` `all`, then resume",
            name_files(step, &selection.overlapping)
        )));
    }
    if !selection.users.is_empty() {
        let names = name_files(step, &selection.users);
        step.notice(format!("your earlier changes to {names} stay uncommitted"));
    }
    report_left_out(step, writer, &selection);

    let parent = writer.resolve("HEAD").await?;
    let (scratch, _folder) = writer.with_scratch_index()?;
    match &parent {
        Some(parent) => scratch.run(&["read-tree", parent]).await?,
        None => scratch.run(&["read-tree", "--empty"]).await?,
    };
    stage(&scratch, &selection.committed).await?;
    let files = scratch.run(&["write-tree"]).await?;
    let draft = writer.change_work_tree(writer.draft_tree(files)).await?;
    Ok((draft, selection.staged))
}

async fn select_own_work(
    step: &Step,
    writer: &Writer,
    timeline: &Timeline,
) -> Result<Selection, Halt> {
    let cannot_tell = |files: &[PathBuf]| {
        refusal(format!(
            "`<Commit>` has no checkpoint from before the run's work, so it cannot tell whether {} \
             hold your changes; give it `all`, or commit or stash them yourself, then resume",
            name_files(step, files)
        ))
    };
    let has_checkpoints = Tracker::of(step).store().is_some();
    let Some(start) = timeline.start().filter(|_| has_checkpoints) else {
        let files: Vec<_> = writer.uncommitted(&[]).await?.into_iter().map(PathBuf::from).collect();
        return if files.is_empty() { Ok(Selection::default()) } else { Err(cannot_tell(&files)) };
    };
    let (files, now) = require_checkpoint(step, &writer.dir, "`<Commit>`").await?;
    let added = step.recall_shared(facts::added_while_stopped(&writer.dir))?.unwrap_or_default();
    let evidence = Evidence {
        store: files.store(),
        start,
        now: &now,
        own_files: own_files(&now).chain(timeline.own_files.iter().cloned()).collect(),
        added_while_stopped: added.into_iter().map(PathBuf::from).collect(),
    };
    let mut selection = select(writer, &evidence).await?;
    if !selection.users.is_empty() && timeline.begins_late(step).await? {
        return Err(cannot_tell(&selection.users));
    }
    if timeline.first.as_ref().is_some_and(|first| !first.path.is_empty()) {
        // The first checkpoint is a step's, so a callback or a statement may have written these.
        selection.held_back.append(&mut selection.users);
    }
    Ok(selection)
}

/// Names in the summary what the newest commit in this work tree has left out.
fn report_left_out(step: &Step, writer: &Writer, selection: &Selection) {
    let Selection { held_back, ignored, .. } = selection;
    let mut parts = Vec::new();
    if !held_back.is_empty() {
        // `all` would take the ignored files too.
        let or_all = if ignored.is_empty() { ", or give it `all`" } else { "" };
        parts.push(format!(
            "`<Commit>` left out {}, which may hold work of the run's; commit what belongs{or_all}",
            name_files(step, held_back)
        ));
    }
    if !ignored.is_empty() {
        parts.push(format!(
            "`<Commit>` left out {}, which git ignored when the run began and now does not; before \
             you commit, unstage them or put their ignore rules back",
            name_files(step, ignored)
        ));
    }
    let topic = format!("commit in {}", writer.dir.display());
    step.standing_notice(&topic, (!parts.is_empty()).then(|| parts.join(". ")));
}

fn name_files(step: &Step, files: &[PathBuf]) -> String {
    list_some(files, |file| quote_path(step, file))
}
