//! `--from STEP`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use smithers_checkpoints::{Scope, Undo};
use smithers_db::engine::{find_step, new_execution_id};
use smithers_db::{Db, Execution, Seq};
use smithers_report::figures::{count, list};
use smithers_report::shell;

use super::choose::not_running;
use super::invocation::Invocation;

/// How many commits, files or steps the notice names.
const NAMED_ITEMS: usize = 10;

/// The id of a fork from just before `step`, and what to tell the user.
///
/// It forks the execution that was `named`, or else the `latest` of this command. If that is
/// itself an unfinished fork from this step, the command is being repeated and goes on with it.
pub async fn at(
    db: &Db,
    step: &str,
    named: Option<Execution>,
    latest: Option<Execution>,
    invocation: &Invocation,
) -> Result<(String, String)> {
    let fresh = invocation.flags.fresh;
    if let Some(fork) = latest.as_ref().filter(|latest| !fresh && !latest.status.is_final())
        && let Some(source) = &fork.forked_from
        && named.as_ref().is_none_or(|named| named.id == *source || named.id == fork.id)
        && was_forked_at(db, &fork.id, source, step).await?
        && db.with_execution(&fork.id).standing_undo().await?.is_none()
    {
        let notice = format!(
            "going on with the unfinished fork of {source} from `{step}`; `--fresh` would fork \
             again"
        );
        return Ok((not_running(fork.clone())?.id, notice));
    }

    let source = named.or(latest).context(
        "`--from` needs an earlier run, and this command has none here; name one with \
         `--resume ID`",
    )?;
    let source = not_running(source)?;
    let original = db.with_execution(&source.id);
    let steps = db.executions().steps(&source.id).await?;
    let (before, path) = find_step(&source.id, step, &steps)?;
    let scope = Scope { since: before, leaves_merges: true };
    if let Some(undo) = Undo::undermining(&original, scope).await? {
        bail!(
            "changes that a fork from {path} counts on were taken back; first return to them with \
             `{}`, or start again with `--fresh`",
            return_command(&original, undo, invocation)
        );
    }

    // The files go first. After a kill in between, the same command finds them back already.
    let id = new_execution_id();
    let mut rows = Vec::new();
    let mut files = "the files stay as they are".to_owned();
    if !invocation.flags.keep_files {
        let plan = plan(&original, &source, scope, invocation).await;
        let mut undo =
            plan.context("no fork was made; `--keep-files` forks with the files as they are")?;
        rows = undo.rows_for_fork(before)?;
        files = describe(&undo);
        if let Some(recorded) = undo.record().await? {
            let command = return_command(&original, recorded, invocation);
            files.push_str(&format!("; `{command}` returns to the files from before"));
        }
        undo.apply().await.context("no fork was made")?;
    }
    db.executions().fork_with(&source.id, before, &id, rows).await?;
    let notice = format!(
        "forked from {} just before {path}; state is as it was then, and {files}",
        source.id
    );
    Ok((id, notice))
}

async fn plan(db: &Db, source: &Execution, scope: Scope, invocation: &Invocation) -> Result<Undo> {
    let undo = Undo::plan(db, scope).await?;
    if let Some(earlier) = source.launch.as_ref().filter(|_| undo.file_count() > 0) {
        ensure!(
            earlier.dir == invocation.launch.dir,
            "execution {} worked in `{}`; run the command there",
            source.id,
            earlier.dir.display()
        );
    }
    Ok(undo)
}

/// What becomes of the files.
fn describe(undo: &Undo) -> String {
    let notes = &undo.notes;
    if !notes.has_checkpoints {
        return "the files stay as they are, since it has no checkpoints".to_owned();
    }
    let quoted = |items: &[String]| list(items.iter().map(|it| format!("`{it}`")), NAMED_ITEMS);
    let shown = |paths: &[PathBuf]| paths.iter().map(|it| it.display().to_string()).collect();
    let differences = undo.differences().flat_map(|(_, differences)| differences);
    let changed: Vec<_> = differences.map(|it| it.path.display().to_string()).collect();
    let mut text = match undo.file_count() {
        0 => "no file has changes to take back".to_owned(),
        files => {
            format!("the changes to {} are taken back: {}", count(files, "file"), quoted(&changed))
        }
    };
    let lists: [(&str, Vec<String>); 4] = [
        ("these commits stand, with what they landed", notes.commits.clone()),
        ("these were edited after the kill, and stay so", shown(&notes.changed_after_kill)),
        (
            "these were written around the kill, and count as the step's",
            shown(&notes.changed_around_kill),
        ),
        ("these steps have no checkpoints, so their changes stay", notes.unrecorded_steps.clone()),
    ];
    for (heading, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
        text.push_str(&format!("; {heading}: {}", quoted(items)));
    }
    text
}

/// A resume would report success on files that are gone.
pub async fn refuse_if_undone(db: &Db, invocation: &Invocation) -> Result<()> {
    let Some(undo) = db.standing_undo().await? else { return Ok(()) };
    bail!(
        "file changes of execution {} were taken back, so it cannot go on where it was; do that \
         work again with `--from STEP` or `--fresh`, or return to the files with `{}`",
        db.execution_id(),
        return_command(db, undo, invocation)
    )
}

fn return_command(db: &Db, undo: Seq, invocation: &Invocation) -> String {
    shell::how_to_return(&shell::target(db.execution_id(), invocation.flags.db.as_deref()), undo)
}

/// Whether `step` is the first node of `source` that `fork` has no copy of.
async fn was_forked_at(db: &Db, fork: &str, source: &str, step: &str) -> Result<bool> {
    let executions = db.executions();
    if executions.get(source).await?.is_none() {
        return Ok(false);
    }
    let originals = executions.steps(source).await?;
    let copies = executions.steps(fork).await?;
    let Ok((named, _)) = find_step(source, step, &originals) else { return Ok(false) };
    for (index, (id, _, original)) in originals.iter().enumerate() {
        let was_copied = copies.get(index).is_some_and(|(_, _, copy)| {
            copy.id == original.id && copy.started_at == original.started_at
        });
        if !was_copied {
            return Ok(*id == named);
        }
    }
    Ok(false)
}
