//! Refusing to change files that are not the run's to change.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use smithers_db::{Db, Execution, Page, Status, locate};

use crate::take_back::TakeBack;

pub(super) async fn execution(db: &Db) -> Result<Execution> {
    let id = db.execution_id();
    db.executions().get(id).await?.with_context(|| format!("there is no run {id}"))
}

/// A copy of a repository has a copy of the database, whose rows still name the original's files.
pub(super) fn refuse_copy(database: &Path, run: &Execution) -> Result<()> {
    let Some(launch) = &run.launch else { return Ok(()) };
    let mut args = launch.args.iter().map(|arg| arg.as_encoded_bytes());
    let was_given = args.any(|arg| arg == b"--db" || arg.starts_with(b"--db="));
    let original = locate(&launch.dir).canonicalize().ok();
    let is_elsewhere = original.is_some() && original != database.canonicalize().ok();
    ensure!(
        was_given || !is_elsewhere,
        "run {} worked in `{}`, and this is a copy of the database there; no file was touched, so \
         take its changes back from that directory",
        run.id,
        launch.dir.display()
    );
    Ok(())
}

pub(super) async fn check_plans(db: &Db, plans: &BTreeMap<PathBuf, TakeBack>) -> Result<()> {
    let mut dirs = HashSet::new();
    let mut paths = HashSet::new();
    for (dir, plan) in plans {
        for difference in plan.differences() {
            dirs.insert(dir.as_path());
            let path = dir.join(&difference.path);
            ensure!(
                paths.insert(path.clone()),
                "steps changed `{}` both from a nested repository and from the one around it; no \
                 file was touched, so take the changes back a step at a time, newest first",
                path.display()
            );
        }
    }
    if dirs.is_empty() { Ok(()) } else { refuse_other_runs(db, &dirs).await }
}

/// Fails if another run is working in one of `dirs`, or would go on from the files there.
async fn refuse_other_runs(db: &Db, dirs: &HashSet<&Path>) -> Result<()> {
    let run = execution(db).await?;
    let is_worktree = |dir: &Path| run.launch.as_ref().is_some_and(|it| !it.dir.starts_with(dir));
    for other in db.executions().list(Page::ALL).await? {
        let is_running = other.status == Status::Running;
        let is_newer = other.number > run.number && !other.status.is_final();
        let handle = db.with_execution(&other.id);
        if other.id == run.id
            || !(is_running || is_newer)
            || handle.standing_undo().await?.is_some()
        {
            continue;
        }
        let is_fork = other.forked_from.as_ref() == Some(&run.id);
        for row in handle.changes().await?.iter().filter(|row| dirs.contains(&*row.dir)) {
            let (id, dir) = (&other.id, row.dir.display());
            if is_running {
                bail!("run {id} is working in `{dir}`; wait for it, or stop it, and try again");
            }
            if is_fork || is_worktree(&row.dir) {
                bail!(
                    "run {id} has gone on from the files in `{dir}`, and is unfinished; name that \
                     run, or end it with `smithers cancel {id}`"
                );
            }
        }
    }
    Ok(())
}
