//! Which execution a command line means.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use smithers_core::Event;
use smithers_db::engine::{
    StepPath, find_step, listed, lock_within, new_execution_id, no_such_step,
};
use smithers_db::{Db, Error, Execution, Launch, Status};

use super::invocation::{Invocation, is_scripted};
use super::{branch, fork};

/// Longer than a launcher waits for the processes that a killed run left behind.
const LAUNCH_LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// The execution to run.
pub struct Choice {
    pub db: Db,
    /// Whether nothing is stored of it yet.
    pub is_new: bool,
    /// Keeps other launchers from choosing until this one owns its execution.
    pub launch_lock: File,
    /// What the user should know about the choice.
    pub notices: Vec<Event>,
}

pub async fn choose(invocation: &Invocation) -> Result<Choice> {
    let Invocation { flags, launch, database, .. } = invocation;
    let mut one_offs = flags.one_offs().into_iter().map(|flag| flag.name);
    let needs_earlier_run = one_offs.find(|name| !["--fresh", "--forget"].contains(name));
    let db = match needs_earlier_run {
        Some(flag) => (Db::open_existing(database).await)
            .with_context(|| format!("`{flag}` needs an earlier run"))?,
        None => Db::open(database).await?,
    };
    let launch_lock = lock_launches(db.path().unwrap_or(database)).await?;
    db.follow_project().await?;

    let mut notices = Vec::new();
    let mut notify =
        |text: String, lasting| notices.push(Event::Notice { path: String::new(), text, lasting });
    let latest = db.executions().latest_like(launch).await?;
    let named = match &flags.resume {
        Some(id) => Some(find(&db, id, launch).await?),
        None => None,
    };
    if let Some(before) = named.as_ref().and_then(|named| named.launch.as_ref()) {
        for change in changes(before, launch) {
            notify(change, false);
        }
    }

    // `--fresh` with `--from` still takes over the results of the execution that it forks.
    let ignores_latest = flags.starts_anew() && flags.from.is_none();
    let taken_up = if ignores_latest { named.as_ref() } else { named.as_ref().or(latest.as_ref()) };
    if let Some(execution) = taken_up.filter(|execution| !execution.status.is_final())
        && let Some(change) =
            branch::check(&db, &not_running(execution.clone())?.id, invocation).await?
    {
        notify(change, false);
    }

    let id = match (&flags.from, named) {
        (Some(step), named) => {
            let (id, notice) = fork::at(&db, step, named, latest, invocation).await?;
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
            not_running(named)?.id
        }
        (None, None) => {
            match latest.filter(|latest| !ignores_latest && !latest.status.is_final()) {
                Some(unfinished) => not_running(unfinished)?.id,
                None => match needs_earlier_run {
                    Some(flag) => bail!(
                        "`{flag}` applies to a resume, but this command has no unfinished execution \
                         here; leave it out to start a new one, or name one with `--resume ID`"
                    ),
                    None => {
                        let db = db.with_execution(new_execution_id());
                        return Ok(Choice { db, is_new: true, launch_lock, notices });
                    }
                },
            }
        }
    };
    fork::refuse_if_undone(&db.with_execution(&id), invocation).await?;
    refuse_unknown_steps(&db, &id, flags.retry.iter().chain(&flags.skip).collect()).await?;
    Ok(Choice { db: db.with_execution(id), is_new: false, launch_lock, notices })
}

/// Without this, two processes could both find nothing to resume, and both start the work.
async fn lock_launches(database: &Path) -> Result<File> {
    let folder = database.with_added_extension("locks");
    let path = folder.join("launch");
    let failed = || format!("cannot lock {}", path.display());
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(failed)?;
    let file = File::create(&path).with_context(failed)?;
    ensure!(
        lock_within(&file, LAUNCH_LOCK_TIMEOUT).await.with_context(failed)?,
        "another workflow that is starting has held {} for a minute; if it is suspended, \
         continue it or end it",
        path.display()
    );
    Ok(file)
}

/// `execution`, unless a process is running it.
pub fn not_running(execution: Execution) -> Result<Execution, Error> {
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

/// What differs between two launches, in words.
fn changes(before: &Launch, now: &Launch) -> Vec<String> {
    let shown = |params: &str| if params.is_empty() { "the defaults" } else { params }.to_owned();
    let mut changes = Vec::new();
    if before.params != now.params {
        changes.push(format!(
            "the parameters were {} and are now {}",
            shown(&before.params),
            shown(&now.params)
        ));
    }
    if before.dir != now.dir {
        changes.push(format!(
            "the directory was {} and is now {}",
            before.dir.display(),
            now.dir.display()
        ));
    }
    changes
}

/// A misspelt `--skip` must not be ignored.
async fn refuse_unknown_steps(db: &Db, execution: &str, names: Vec<&String>) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let steps = db.executions().steps(execution).await?;
    for name in names {
        // It looks like one step in the log, so it must not decide for several.
        if name.contains(StepPath::DISPLAY_SEPARATOR) {
            find_step(execution, name, &steps)?;
        }
        ensure!(
            steps.iter().any(|(_, path, _)| StepPath::new(path).matches(name)),
            "{}",
            no_such_step(execution, name, &steps)
        );
    }
    Ok(())
}
