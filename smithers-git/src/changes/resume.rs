//! Telling the user which files changed while a run was stopped.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use smithers_checkpoints::{Change, Difference, Store};
use smithers_context::use_dir;
use smithers_core::engine::Step;
use smithers_core::{Halt, use_db};
use smithers_db::Seq;

use super::tracker::Tracker;
use crate::facts;
use crate::limits::RESUME_CHANGES;
use crate::notice::{list_some, quote_path};
use crate::timeline::Attempts;

/// Compares each directory that the execution last worked in with its newest checkpoint.
pub(super) async fn notice_changes(step: &Step) {
    if let Err(error) = try_notice_changes(step).await {
        step.notice(format!(
            "cannot tell which files changed while the run was stopped: {error:#}"
        ));
    }
}

async fn try_notice_changes(step: &Step) -> Result<()> {
    let db = use_db();
    if !db.path().is_some_and(Store::exists) {
        return Ok(());
    }
    let changes = Change::newest(&db, RESUME_CHANGES).await?;
    let mut by_dir = BTreeMap::<&Path, Vec<&Change>>::new();
    for change in changes.iter().filter(|change| change.id >= step.first_moment()) {
        by_dir.entry(&change.dir).or_default().push(change);
    }

    let own_dir = use_dir().canonicalize().unwrap_or_default();
    for (dir, changes) in by_dir {
        let Some(last) = changes.iter().max_by_key(|it| it.ended.unwrap_or(it.id)) else {
            continue;
        };
        let Some(directory) = Tracker::of(step).directory(step, dir).await else { continue };
        if directory.files.root() != dir {
            continue;
        }
        let then = last.after.as_ref().unwrap_or(&last.before);
        directory.files.continue_from(then).await;
        let Some(now) = directory.checkpoint(step).await else { continue };
        let differences = directory.files.store().diff(then, &now).await?;
        if differences.is_empty() {
            continue;
        }

        let mut text = "files".to_owned();
        if !own_dir.starts_with(dir) {
            text += &format!(" in `{}`", dir.display());
        }
        text += " changed since the run last saw them";
        let mut open = changes.iter().filter(|change| change.after.is_none());
        if last.after.is_none() || open.any(|change| last.overlaps(change)) {
            text += ", perhaps by a step that was cut short";
        } else {
            note_added_files(step, dir, last, &differences).await.map_err(Halt::into_error)?;
        }
        step.notice(format!("{text}: {}", name_files(step, differences)));
    }
    Ok(())
}

/// Keeps new files out of a `<Commit>`, unless a `<Task>` may have written them.
async fn note_added_files(
    step: &Step,
    dir: &Path,
    last: &Change,
    differences: &[Difference],
) -> Result<(), Halt> {
    if Attempts::of(step).await?.has_task_between(last.ended.unwrap_or(last.id), Seq::MAX) {
        return Ok(());
    }
    let mut added = step.recall_shared(facts::added_while_stopped(dir))?.unwrap_or_default();
    let new = differences.iter().filter(|difference| difference.old.is_none());
    added.extend(new.map(|difference| difference.path.clone().into_os_string()));
    added.sort();
    added.dedup();
    step.remember_shared(facts::added_while_stopped(dir), &added)
}

fn name_files(step: &Step, mut differences: Vec<Difference>) -> String {
    differences.sort_by_key(Difference::kind);
    list_some(&differences, |file| format!("{} {}", file.kind(), quote_path(step, &file.path)))
}
