//! Taking back what the steps below a `<Try rollback>` did to the files.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, bail};
use futures_util::future::BoxFuture;
use smithers_checkpoints::{Change, Store, TakeBack};
use smithers_context::use_dir;
use smithers_core::engine::{Rollback, RollbackHook, Step};
use smithers_core::{Halt, use_db};
use smithers_db::{Db, Seq};

use crate::changes::change_files;
use crate::facts;
use crate::protect::{close_changes, list_paths, require_checkpoint};

const GUARD: &str = "`rollback`";

/// What makes `<Try rollback>` work. A runner provides it as context.
pub fn rollback_hook() -> RollbackHook {
    RollbackHook(&CheckpointRollback)
}

struct CheckpointRollback;

impl Rollback for CheckpointRollback {
    fn begin<'a>(&self, container: &'a Step) -> BoxFuture<'a, Result<(), Halt>> {
        Box::pin(async {
            let (_, present) = require_checkpoint(container, &use_dir(), GUARD).await?;
            if container.recall(facts::ROLLBACK_START)?.is_none() {
                container.remember(facts::ROLLBACK_START, &present)?;
            }
            Ok(())
        })
    }

    fn track<'a>(
        &self,
        task: &'a Step,
        work: BoxFuture<'a, ()>,
    ) -> BoxFuture<'a, Result<(), Halt>> {
        Box::pin(async { change_files(task, &use_dir(), work).await })
    }

    fn roll_back<'a>(&self, container: &'a Step) -> BoxFuture<'a, Result<(), Halt>> {
        Box::pin(roll_back(container))
    }
}

async fn roll_back(container: &Step) -> Result<(), Halt> {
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
    let mut plans = Vec::new();
    for (&dir, own) in &by_directory {
        let others: Vec<_> = all
            .iter()
            .filter(|it| it.dir == dir && it.node != container.id() && !below.contains(&it.node))
            .collect();
        plans.push((dir, plan(files.store(), dir, own, &others).await?));
    }
    for (dir, plan) in plans {
        if !plan.differences().is_empty() {
            let paths = list_paths(plan.differences());
            change_files(container, dir, plan.apply()).await??;
            container.notice(format!("rolled back in `{}`: {paths}", dir.display()));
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

/// `own` are the changes to take back, and `others` those that other steps made in `dir`.
async fn plan(
    store: &Store,
    dir: &Path,
    own: &[&Change],
    others: &[&Change],
) -> anyhow::Result<TakeBack> {
    for change in own {
        let path = &change.path;
        let after = change.after.as_ref().with_context(|| {
            format!("what `{path}` did is not known, as no checkpoint followed it")
        })?;
        if let Some(other) = others.iter().find(|other| change.overlaps(other))
            && change.before.tree != after.tree
        {
            bail!(
                "`{path}` worked in `{}` at the same time as `{}`, so its changes cannot be told apart \
                 and taken back; give each a `<Worktree>`",
                dir.display(),
                other.path
            );
        }
    }
    let own: Vec<Change> = own.iter().copied().cloned().collect();
    store.work_tree(dir).await?.plan_take_back(&store.diffs(&own).await?).await
}

/// Names what still differs from the start, such as the user's own edits, and commits that stand.
async fn notice_what_stays(container: &Step) -> Result<(), Halt> {
    let Some(start) = container.recall(facts::ROLLBACK_START)? else { return Ok(()) };
    let (files, present) = require_checkpoint(container, &use_dir(), GUARD).await?;
    let kept = files.store().diff(&start, &present).await?;
    if !kept.is_empty() {
        container.lasting_notice(format!(
            "the rollback kept changes that no step below it made: {}",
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
