//! Which execution a command line means.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use smithers_core::Event;
use smithers_core::engine::names_step;
use smithers_db::{Db, Error, Execution, Launch, Status, lock_within, new_execution_id};

use super::invocation::{Invocation, is_scripted};
use super::{branch, fork};

/// Longer than a launcher waits for the processes that a killed run left behind.
const TURN_PATIENCE: Duration = Duration::from_secs(60);

/// The execution to run.
pub struct Choice {
    pub db: Db,
    /// Keeps other launchers from choosing until this one owns its execution.
    pub turn: File,
    /// What the user should know about the choice.
    pub notices: Vec<Event>,
}

pub async fn choose(invocation: &Invocation) -> Result<Choice> {
    let Invocation { flags, launch, database, .. } = invocation;
    let needs_earlier_run = flags.one_offs().into_iter().find(|flag| *flag != "--fresh");
    let db = match needs_earlier_run {
        Some(flag) => (Db::open_existing(database).await)
            .with_context(|| format!("`{flag}` needs an earlier run"))?,
        None => Db::open(database).await?,
    };
    let turn = take_turn(db.path().unwrap_or(database)).await?;

    let mut notices = Vec::new();
    let mut notify =
        |text: String, lasting| notices.push(Event::Notice { path: String::new(), text, lasting });
    let latest = db.executions().latest_like(launch).await?;
    let named = match &flags.resume {
        Some(id) => Some(find(&db, id, launch).await?),
        None => None,
    };
    if let Some(before) = named.as_ref().and_then(|named| named.launch.as_ref()) {
        changes(before, launch).for_each(|change| notify(change, false));
    }

    // `--fresh` with `--from` still takes over the results of the execution that it forks.
    let taken_up =
        named.as_ref().or(latest.as_ref().filter(|_| !flags.fresh || flags.from.is_some()));
    if let Some(execution) = taken_up.filter(|execution| !execution.status.is_final())
        && let Some(change) = branch::check(&db, &idle(execution.clone())?.id, invocation).await?
    {
        notify(change, false);
    }

    let id = match (&flags.from, named) {
        (Some(step), named) => {
            let (id, notice) = fork::at(&db, step, named, latest, flags.fresh).await?;
            notify(notice, true);
            id
        }
        (None, Some(named)) => {
            ensure!(
                !named.status.is_final(),
                "execution {} has already ended as {}; leave `--resume` out to start a new one, \
                 or fork it with `--from STEP`",
                named.id,
                named.status
            );
            idle(named)?.id
        }
        (None, None) => match latest.filter(|latest| !flags.fresh && !latest.status.is_final()) {
            Some(unfinished) => idle(unfinished)?.id,
            None => match needs_earlier_run {
                Some(flag) => bail!(
                    "`{flag}` applies to a resume, but this command has no unfinished execution \
                     here; leave it out to start a new one, or name one with `--resume ID`"
                ),
                None => new_execution_id(),
            },
        },
    };
    refuse_unknown_steps(&db, &id, flags.retry.iter().chain(&flags.skip).collect()).await?;
    Ok(Choice { db: db.with_execution(id), turn, notices })
}

/// Without this, two processes could both find nothing to resume, and both start the work.
async fn take_turn(database: &Path) -> Result<File> {
    let folder = database.with_added_extension("locks");
    let path = folder.join("launch");
    let failed = || format!("cannot lock {}", path.display());
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(failed)?;
    let file = File::create(&path).with_context(failed)?;
    ensure!(
        lock_within(&file, TURN_PATIENCE).await.with_context(failed)?,
        "another workflow that is starting has held {} for a minute; if it is suspended, \
         continue it or end it",
        path.display()
    );
    Ok(file)
}

/// `execution`, unless a process is running it.
pub fn idle(execution: Execution) -> Result<Execution, Error> {
    match (execution.status, execution.pid) {
        (Status::Running, Some(pid)) => Err(Error::Busy { execution: execution.id, pid }),
        _ => Ok(execution),
    }
}

/// The execution whose id begins with `id`, if this launch may take it up.
async fn find(db: &Db, id: &str, launch: &Launch) -> Result<Execution> {
    let mut found = db.executions().matching(id).await?;
    let ids = found.iter().map(|execution| &*execution.id);
    ensure!(found.len() < 2, "`{id}` begins several ids; give one of:{}", listed(ids));
    let Some(execution) = found.pop() else {
        bail!("there is no execution `{id}` in this database; `smithers ls` lists them")
    };
    let id = &execution.id;
    let Some(before) = &execution.launch else {
        bail!("execution {id} was not started by `#[smithers::main]`; run its own program again")
    };
    ensure!(
        before.workflow == launch.workflow,
        "execution {id} belongs to the workflow `{}`, and this is `{}`; use `smithers resume {id}`",
        before.workflow,
        launch.workflow
    );
    match (is_scripted(before), is_scripted(launch)) {
        (true, false) => bail!(
            "execution {id} is a scripted run, whose results must not pass for real ones; \
             add `--agent-script`, or leave `--resume` out"
        ),
        (false, true) => bail!(
            "execution {id} has real agents, so a script must not finish it; leave out either \
             `--agent-script` or `--resume`"
        ),
        _ => Ok(execution),
    }
}

fn changes(before: &Launch, now: &Launch) -> impl Iterator<Item = String> {
    let shown = |params: &str| if params.is_empty() { "the defaults" } else { params }.to_owned();
    let params = (before.params != now.params).then(|| {
        format!("the parameters were {} and are now {}", shown(&before.params), shown(&now.params))
    });
    let dir = (before.dir != now.dir).then(|| {
        format!("the directory was {} and is now {}", before.dir.display(), now.dir.display())
    });
    params.into_iter().chain(dir)
}

/// A misspelt `--skip` must not be ignored.
async fn refuse_unknown_steps(db: &Db, execution: &str, names: Vec<&String>) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let steps = db.executions().steps(execution).await?;
    for name in names {
        ensure!(
            steps.iter().any(|(_, path, _)| names_step(name, path)),
            "{}",
            fork::no_such_step(execution, name, &steps)
        );
    }
    Ok(())
}

/// The first few of `names`, each on a line of its own.
pub fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut list: String = names.by_ref().take(20).flat_map(|name| ["\n  ", name]).collect();
    if let more @ 1.. = names.count() {
        list.push_str(&format!("\n  … and {more} more"));
    }
    list
}
