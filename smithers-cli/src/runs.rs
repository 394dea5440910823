//! Finding runs, and what every view says about one.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use smithers_checkpoints::Store;
use smithers_db::engine::{StepPath, find_step};
use smithers_db::inspect::{Inspection, OpenWait};
use smithers_db::{Db, Execution, Page, Question, Status};
use smithers_report::{figures, labels, shell};

use crate::clock::Clock;
use crate::model::launch;

/// The run whose id is or starts with `id`, or else the latest.
pub async fn find(db: &Db, id: Option<&str>) -> Result<Execution> {
    let executions = db.executions();
    let Some(id) = id else {
        let latest = executions.list(Page::first(1)).await?.pop();
        return latest.context("this database has no runs yet; run a workflow first");
    };
    match &executions.matching(id).await?[..] {
        [] => bail!("no run's id starts with {id:?}; `smithers ls` lists them"),
        [only] => Ok(only.clone()),
        several => {
            let ids: Vec<_> = several.iter().take(5).map(|run| run.id.as_str()).collect();
            bail!("{id:?} fits several runs, such as {}; give more of the id", ids.join(", "))
        }
    }
}

pub async fn inspect(db: &Db, id: Option<&str>) -> Result<Inspection> {
    Ok(db.executions().inspect(find(db, id).await?).await?)
}

pub async fn list(db: &Db, page: Page) -> Result<Vec<Inspection>> {
    let executions = db.executions();
    Ok(executions.inspect_all(executions.list(page).await?).await?)
}

/// The newest `limit` runs that wait for a person, however many have started since.
pub async fn asking(db: &Db, limit: u32) -> Result<Vec<Inspection>> {
    let mut runs = Vec::new();
    for execution in db.executions().asking(limit).await? {
        let run = db.executions().inspect(execution).await?;
        if unanswered(&run).next().is_some() {
            runs.push(run);
        }
    }
    Ok(runs)
}

/// Puts `first` before `runs`, and leaves no run in twice.
pub fn put_first(mut first: Vec<Inspection>, mut runs: Vec<Inspection>) -> Vec<Inspection> {
    runs.retain(|run| first.iter().all(|other| other.execution.id != run.execution.id));
    first.append(&mut runs);
    first
}

/// The store of `db`'s checkpoints. None is made.
pub fn store(db: &Db) -> Result<Store> {
    db.path().map(Store::existing).transpose()?.flatten().context(
        "this database has no checkpoints: its runs had them off, or ran no agent or command",
    )
}

/// The arguments that name `db`'s run in a command typed in this directory.
pub fn target(db: &Db) -> String {
    static FOUND_HERE: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| smithers_db::locate(&std::env::current_dir().ok()?).canonicalize().ok());
    let path = db.path().and_then(|path| path.canonicalize().ok());
    shell::target(db.execution_id(), path.as_deref().filter(|_| path != *FOUND_HERE))
}

/// The name of the workflow's function, or of its crate if that is `main`.
pub fn workflow(run: &Execution) -> &str {
    run.launch.as_ref().map_or("workflow", |launch| labels::workflow(&launch.workflow))
}

/// From its first start to its last work, the time between resumes included.
pub fn elapsed(run: &Inspection, clock: Clock) -> String {
    clock.lasted(run.execution.started_at, run.halted_at())
}

pub fn can_resume(run: &Execution) -> bool {
    run.status != Status::Running && !run.status.is_final() && run.launch.is_some()
}

/// The words before the command that resumes `run`.
pub fn advice(run: &Execution) -> &'static str {
    match run.status {
        Status::Exhausted => "Go on by adding --more-iterations N, or a larger budget, to:",
        _ => "Go on with:",
    }
}

/// The waits that are for a person.
pub fn questions(run: &Inspection) -> impl Iterator<Item = (&OpenWait, &Question)> {
    run.waits.iter().filter_map(|wait| Some((wait, wait.waiting.question.as_ref()?)))
}

/// The questions that can still be answered, and to which no answer has been sent.
pub fn unanswered(run: &Inspection) -> impl Iterator<Item = (&OpenWait, &Question)> {
    questions(run).filter(|(wait, _)| wait.queued_answer.is_none() && !wait.has_expired())
}

/// Whether the run is live and waits for a person, which is shown in place of its status.
pub fn is_waiting(run: &Inspection) -> bool {
    run.is_live() && unanswered(run).next().is_some()
}

/// The text to look for in paths, given a `--step`. An abbreviated path is in none, so it gives
/// way to the whole one.
pub async fn path_filter(run: &Inspection, step: Option<String>) -> Result<String> {
    let step = step.unwrap_or_default();
    if !step.contains(StepPath::DISPLAY_SEPARATOR) {
        return Ok(step);
    }
    let id = &run.execution.id;
    let steps = run.db.executions().steps(id).await?;
    if steps.iter().any(|(_, path, _)| path.contains(&step)) {
        return Ok(step);
    }
    Ok(find_step(id, &step, &steps)?.1.to_owned())
}

/// Such as `2 failures caught`, if any were.
pub fn caught(run: &Inspection) -> Option<String> {
    (run.caught > 0).then(|| format!("{} caught", figures::count(run.caught, "failure")))
}

/// What matters most about a run besides its status.
pub fn headline(run: &Inspection, clock: Clock) -> String {
    // The count comes first, as a long reason is cut at its end.
    let parts: Vec<_> = caught(run).into_iter().chain(situation(run, clock)).collect();
    parts.join("; ")
}

/// A question, why the run ended, or another wait.
fn situation(run: &Inspection, clock: Clock) -> Option<String> {
    let describe = |wait: &OpenWait| labels::waiting(&wait.waiting, clock.now().as_millisecond());
    if let Some((wait, _)) = unanswered(run).next() {
        return Some(describe(wait));
    }
    if let Some(reason) = &run.execution.reason {
        return Some(labels::brief_reason(reason));
    }
    if run.is_live() { run.waits.first().map(describe) } else { None }
}

pub fn to_json(run: &Inspection) -> Value {
    let Inspection { execution, .. } = run;
    let launch = execution.launch.as_ref();
    json!({
        "id": execution.id,
        "workflow": launch.map(|launch| &launch.workflow),
        "dir": launch.map(|launch| launch.dir.to_string_lossy()),
        "arguments": launch::arguments(execution),
        "scripted": launch::is_scripted(run),
        "status": execution.status,
        "reason": execution.reason,
        "started_at": execution.started_at,
        "ended_at": execution.ended_at,
        "last_active": run.last_active,
        "forked_from": execution.forked_from,
        "steps": run.steps,
        "caught": run.caught,
        "iteration": run.iteration,
        "spend": run.spend,
        "waits": run.waits,
    })
}
