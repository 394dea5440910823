//! Taking back what the steps below a `<Try rollback>` did to the files.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use smithers_checkpoints::{Change, Difference, Store, TakeBack};
use smithers_context::use_dir;
use smithers_core::engine::Step;
use smithers_core::{Halt, use_db};
use smithers_db::{Db, Seq};

use crate::changes::change_files;
use crate::facts;
use crate::protect::{close_changes, list_paths, require_checkpoint};

/// The times of files lag the clock by up to this much.
const FILE_TIME_SLACK: Duration = Duration::from_millis(20);

const GUARD: &str = "`rollback`";

pub(crate) async fn begin(container: &Step) -> Result<(), Halt> {
    let began = SystemTime::now() - FILE_TIME_SLACK;
    let (_, present) = require_checkpoint(container, &use_dir(), GUARD).await?;
    if container.recall(facts::ROLLBACK_START)?.is_none() {
        container.remember(facts::ROLLBACK_START, &present)?;
        container.remember(facts::ROLLBACK_START_TIME, &began)?;
    }
    Ok(())
}

pub(crate) async fn roll_back(container: &Step) -> Result<(), Halt> {
    let (files, _) = require_checkpoint(container, &use_dir(), GUARD).await?;
    close_changes(container).await?;
    let db = use_db();
    let below = nodes_below(&db, container.id()).await?;
    let all = Change::all(&db).await?;
    let mut by_directory = BTreeMap::<&Path, Vec<&Change>>::new();
    // A worktree that has been removed has no files left to take back.
    for change in all.iter().filter(|change| below.contains(&change.node) && change.dir.is_dir()) {
        by_directory.entry(&change.dir).or_default().push(change);
    }

    // Everything is planned first, so that a refusal touches nothing.
    let began = container.recall(facts::ROLLBACK_START_TIME)?.unwrap_or(SystemTime::UNIX_EPOCH);
    let mut plans = Vec::new();
    for (&dir, own) in &by_directory {
        let others: Vec<_> = all
            .iter()
            .filter(|it| {
                it.dir.starts_with(dir) && it.node != container.id() && !below.contains(&it.node)
            })
            .collect();
        refuse_shared(container, own, &others)?;
        plans.push((dir, plan(files.store(), dir, own, &others, began).await?));
    }
    for (dir, plan) in plans {
        if !plan.differences().is_empty() {
            let paths = list_paths(plan.differences());
            let copies = plan.keep_copies().await?;
            change_files(container, dir, plan.apply()).await??;
            container.notice(format!("rolled back in `{}`: {paths}; {copies}", dir.display()));
        }
    }
    notice_what_stays(container).await
}

/// The ids of the nodes below `top`, at any depth.
async fn nodes_below(db: &Db, top: Seq) -> anyhow::Result<HashSet<Seq>> {
    let mut below = HashSet::new();
    // A parent comes before its children.
    for (id, _, node) in db.executions().steps(db.execution_id()).await? {
        if node.parent == top || below.contains(&node.parent) {
            below.insert(id);
        }
    }
    Ok(below)
}

/// Fails if any of the `own` changes may hold the work of anything outside the `<Try>`.
fn refuse_shared(container: &Step, own: &[&Change], others: &[&Change]) -> anyhow::Result<()> {
    for change in own {
        let path = &change.path;
        let after = change.after.as_ref().with_context(|| {
            format!("what `{path}` did is not known, as no checkpoint followed it")
        })?;
        if change.before.tree == after.tree {
            continue;
        }
        let step = others.iter().find(|other| other.dir == change.dir && change.overlaps(other));
        // The nodes above the `<Try>` opened before it did.
        let code = change.outsiders.code.as_ref().filter(|code| code.within < container.id());
        let other = match step.map(|step| &step.path).or(code.map(|code| &code.farthest)) {
            Some(other) => format!("`{other}`"),
            None if change.outsiders.has_other_run => change.outsiders.name_other_run(),
            None => continue,
        };
        bail!(
            "`{path}` worked in `{}` at the same time as {other}, so its changes cannot be told \
             apart and taken back; give each a `<Worktree>`",
            change.dir.display()
        );
    }
    Ok(())
}

/// `own` are the changes to take back, and `others` those that other steps made in `dir` or below it.
async fn plan(
    store: &Store,
    dir: &Path,
    own: &[&Change],
    others: &[&Change],
    began: SystemTime,
) -> anyhow::Result<TakeBack> {
    let own: Vec<Change> = own.iter().copied().cloned().collect();
    let mut diffs = store.diffs(&own).await?;
    let all = diffs.concat();
    let known: HashSet<_> = all.iter().filter_map(|it| Some(&it.old.as_ref()?.id)).collect();
    // A step in a nested repository has checkpoints of its own, and so is never labelled as sharing.
    let nested: Vec<_> = others
        .iter()
        .filter(|other| {
            other.dir != dir
                && own.first().is_some_and(|first| other.ended.is_none_or(|ended| ended > first.id))
        })
        .collect();
    for diff in &mut diffs {
        diff.retain(|difference| {
            let path = dir.join(&difference.path);
            let is_anothers = nested.iter().any(|other| path.starts_with(&other.dir));
            !is_anothers && !may_be_only_copy(difference, &path, &known, began)
        });
    }
    store.work_tree(dir).await?.plan_take_back(&diffs).await
}

/// Whether an added file is older than the `<Try>`, and is none of the `known` ones under a new name.
/// A step has then moved it from where git ignores it, and deleting it would lose it.
fn may_be_only_copy(
    difference: &Difference,
    path: &Path,
    known: &HashSet<&String>,
    began: SystemTime,
) -> bool {
    let (None, Some(new)) = (&difference.old, &difference.new) else { return false };
    let born = path.symlink_metadata().and_then(|file| file.created());
    !known.contains(&new.id) && born.is_ok_and(|born| born < began)
}

/// Names what still differs from the start, such as the user's own edits, and commits that stand.
async fn notice_what_stays(container: &Step) -> Result<(), Halt> {
    let Some(start) = container.recall(facts::ROLLBACK_START)? else { return Ok(()) };
    let (files, present) = require_checkpoint(container, &use_dir(), GUARD).await?;
    let kept = files.store().diff(&start, &present).await?;
    if !kept.is_empty() {
        container.lasting_notice(format!(
            "the rollback kept changes that may not be its steps' own: {}",
            list_paths(&kept)
        ));
    }
    if let (Some(old), Some(new)) = (start.head, present.head)
        && old != new
    {
        container.lasting_notice(format!(
            "the rollback moves no branch, so the commits {old:.10}..{new:.10} stand"
        ));
    }
    Ok(())
}
