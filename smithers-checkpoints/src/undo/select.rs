//! Turning the recorded changes of one directory into the diffs to take back.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use smithers_db::engine::{Ending, Hold, LabelKind, NodeKind, StepPath};
use smithers_db::{Db, Seq};

use super::guards;
use super::record::Scope;
use crate::checkpoint::Checkpoint;
use crate::diff::Difference;
use crate::history::Change;
use crate::store::Store;
use crate::work_tree::WorkTree;

/// The built-in steps whose work always lies between two checkpoints.
const RECORDED_TAGS: &[&str] = &["Ask", "Claude", "Codex", "Command"];

fn tag_of(path: &str) -> Option<&str> {
    match StepPath::new(path).segments().last()?.label().kind {
        LabelKind::Element { tag, .. } => Some(tag),
        _ => None,
    }
}

pub(crate) fn is_merge(change: &Change) -> bool {
    matches!(tag_of(&change.path), Some("Merge" | "PullRequest"))
}

pub(super) fn is_rollback(change: &Change) -> bool {
    tag_of(&change.path) == Some("Try")
}

/// The steps in `scope` that finished while checkpoints were off, or could not be taken.
pub(super) async fn unrecorded_steps(
    db: &Db,
    scope: Scope,
    changes: &[Change],
) -> Result<Vec<String>> {
    let recorded: HashSet<_> = changes.iter().map(|change| change.node).collect();
    let mut unrecorded = Vec::new();
    for (id, path, node) in db.executions().steps(db.execution_id()).await? {
        let has_worked = node.kind == NodeKind::Step
            && node.end.is_some_and(|end| end.ending == Ending::Done)
            && tag_of(&path).is_some_and(|tag| RECORDED_TAGS.contains(&tag));
        if has_worked && id >= scope.since && !recorded.contains(&id) {
            unrecorded.push(path);
        }
    }
    Ok(unrecorded)
}

#[derive(Default)]
pub(super) struct Closed {
    pub changes: Vec<Change>,
    pub changed_later: Vec<PathBuf>,
    pub doubtful: Vec<PathBuf>,
}

/// Gives each change that a kill cut short the first files that are known to follow it.
pub(super) async fn close_cut_short(
    db: &Db,
    hold: &mut Hold,
    files: &WorkTree,
    changes: &mut [Change],
) -> Result<Closed> {
    let mut closed = Closed::default();
    let mut at_the_kill: Option<(Checkpoint, Seq)> = None;
    for index in 0..changes.len() {
        if changes[index].after.is_some() {
            continue;
        }
        // A shared change may have begun while this one still went on.
        let (after, ended) = match changes[index + 1..].iter().find(|later| !later.is_shared) {
            Some(next) => (next.before.clone(), next.id),
            None => match &at_the_kill {
                Some(known) => known.clone(),
                None => {
                    let after = files_at_the_kill(db, files, changes, &mut closed).await?;
                    at_the_kill.insert((after, hold.new_moment())).clone()
                }
            },
        };
        changes[index].after = Some(after);
        changes[index].ended = Some(ended);
        closed.changes.push(changes[index].clone());
    }
    Ok(closed)
}

/// The present, but for the files that were written after the run's last sign of life.
async fn files_at_the_kill(
    db: &Db,
    files: &WorkTree,
    changes: &[Change],
    closed: &mut Closed,
) -> Result<Checkpoint> {
    let mut last_active = None;
    if let Some(open) = changes.iter().rfind(|change| change.after.is_none()) {
        // A resume that was refused has been active since, and has touched nothing.
        last_active = db.killed_at(open.id).await?;
    }
    let last_active = match last_active {
        Some(at) => at,
        None => db
            .executions()
            .inspect(guards::execution(db).await?)
            .await?
            .last_active
            .as_millisecond(),
    };
    let present = files.checkpoint().await?;
    let newest = changes.iter().max_by_key(|change| change.ended.unwrap_or(change.id));
    let Some(newest) = newest else { return Ok(present) };
    let last_known = newest.after.as_ref().unwrap_or(&newest.before);
    let at_the_kill = files.at_the_kill(last_known, present, last_active).await?;
    closed.changed_later.extend(at_the_kill.changed_later);
    closed.doubtful.extend(at_the_kill.doubtful);
    Ok(at_the_kill.checkpoint)
}

/// Fails if a file changed while both a step in `scope` and anything outside it were at work.
pub(super) async fn refuse_shared(store: &Store, scope: Scope, changes: &[Change]) -> Result<()> {
    let end = |change: &Change| change.ended.unwrap_or(Seq::MAX);
    let (taken, kept): (Vec<_>, Vec<_>) = changes.iter().partition(|it| scope.includes(it));
    for taken in &taken {
        refuse_outsiders(store, scope, taken).await?;
    }
    for kept in kept {
        // One that a kill cut short never learnt that it was shared, so either's label counts.
        let mut beside = taken.clone();
        beside.retain(|it| it.is_shared || kept.is_shared);
        beside.retain(|it| it.id < end(kept) && kept.id < end(it));
        if beside.is_empty() {
            continue;
        }
        let its_paths: HashSet<_> =
            diff(store, kept).await?.into_iter().map(|it| it.path).collect();
        if its_paths.is_empty() {
            continue;
        }
        for taken in beside {
            if let Some(both) =
                diff(store, taken).await?.iter().find(|it| its_paths.contains(&it.path))
            {
                bail!(
                    "`{}` and `{}` worked in `{}` at the same time, so either may have changed \
                     `{}`; no file was touched, so name a step from before both",
                    kept.path,
                    taken.path,
                    kept.dir.display(),
                    both.path.display()
                );
            }
        }
    }
    Ok(())
}

async fn refuse_outsiders(store: &Store, scope: Scope, change: &Change) -> Result<()> {
    let earlier_code = change.outsiders.code.as_ref().filter(|code| code.oldest < scope.since);
    let (other, remedy) = match earlier_code {
        _ if change.outsiders.has_other_run => (
            change.outsiders.name_other_run(),
            "name a later step, or revert by hand what `smithers diff` shows",
        ),
        Some(code) => (format!("`{}`", code.oldest_path), "name a step from before both"),
        None => return Ok(()),
    };
    let Some(file) = diff(store, change).await?.into_iter().next() else { return Ok(()) };
    bail!(
        "{other} and `{}` worked in `{}` at the same time, so either may have changed `{}`; no file \
         was touched, so {remedy}",
        change.path,
        change.dir.display(),
        file.path.display()
    )
}

async fn diff(store: &Store, change: &Change) -> Result<Vec<Difference>> {
    store.diff_uncounted(&change.before, change.after.as_ref().unwrap_or(&change.before)).await
}

/// One diff for each time in which a step in `scope` was at work, oldest first.
pub(super) async fn diffs(
    store: &Store,
    scope: Scope,
    changes: &[Change],
) -> Result<Vec<Vec<Difference>>> {
    let taken: Vec<_> = changes.iter().filter(|change| scope.includes(change)).cloned().collect();
    store.diffs(&taken).await
}
