//! `blame`: the run, the step and the prompt that wrote a line.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use smithers_checkpoints::{Change, Store};
use smithers_db::inspect::{Attempt, AttemptFilter, Inspection};
use smithers_db::{Db, Entry, Execution, Page, work_tree_of};
use smithers_report::labels::one_line;
use smithers_report::style::{ALERT, BOLD, DIM, PLAIN};
use smithers_secrets::{REDACTED, Redactor};

use super::Console;
use crate::blame::{Line, Origin, Search};
use crate::runs;

#[derive(Args)]
pub struct Blame {
    /// A line of a file as it is now, such as `src/main.rs:42`
    #[arg(value_name = "FILE:LINE", value_parser = parse_place)]
    place: (PathBuf, usize),
}

fn parse_place(text: &str) -> Result<(PathBuf, usize)> {
    match text.rsplit_once(':').map(|(file, number)| (file, number.parse())) {
        Some((file, Ok(number @ 1..))) if !file.is_empty() => Ok((file.into(), number)),
        _ => bail!("give a file and a line from 1 on, such as `src/main.rs:42`"),
    }
}

/// A run with its changes.
type Run = (Execution, Vec<Change>);

impl Blame {
    pub(super) async fn run(self, console: &mut Console) -> Result<()> {
        let (name, number) = self.place;
        let unreadable = || format!("cannot read `{}`", name.display());
        let file = name.canonicalize().with_context(unreadable)?;
        let content = std::fs::read(&file).with_context(unreadable)?;
        let shown = redacted_line(&content, number);
        let line = Line::new(content, number)
            .with_context(|| format!("`{}` has no line {number}", name.display()))?;

        let db = console.open().await?;
        let store = runs::store(&db)?;
        let mut all = Vec::new();
        for run in db.executions().list(Page::ALL).await? {
            let changes = Change::of_steps(&db.with_execution(&run.id)).await?;
            all.push((run, changes));
        }

        let mut found = written_in_place(&store, &all, &file, &line).await?;
        if found.is_none() {
            found = written_elsewhere(&db, &store, &all, &file, &line).await?;
        }
        let Some((run, origin)) = found else {
            bail!(
                "no recorded step wrote line {number} of `{}`; it is older than the runs in this \
                 database, or a person or a `<Task>` wrote it",
                name.display()
            );
        };
        let place = one_line(&format!("{}:{number}", name.display()));
        console.out.put(BOLD, &place)?.line(PLAIN, &format!("  {}", one_line(&shown)))?;
        print(console, &db.executions().inspect(run.clone()).await?, &origin, &file).await
    }
}

/// The line with this number, without any secret, or any part of one that has several lines.
fn redacted_line(content: &[u8], number: usize) -> String {
    let secrets = Redactor::from_env();
    let mut whole = String::from_utf8_lossy(content).into_owned();
    let mut line = whole.lines().nth(number - 1).unwrap_or_default().to_owned();
    secrets.redact(&mut whole);
    secrets.redact(&mut line);
    if whole.contains(&line) { line } else { REDACTED.to_owned() }
}

/// Looks in the directories that hold `file`, newest run first.
async fn written_in_place<'r>(
    store: &Store,
    all: &'r [Run],
    file: &Path,
    line: &Line,
) -> Result<Option<(&'r Execution, Origin)>> {
    let mut line = line.clone();
    for (run, changes) in all {
        let dirs: BTreeSet<_> = changes.iter().map(|change| &change.dir).collect();
        for dir in dirs.into_iter().rev() {
            let Ok(path) = file.strip_prefix(dir) else { continue };
            let mut search = Search { store, path, line };
            if let Some(origin) = search.through(changes, dir).await? {
                return Ok(Some((run, origin)));
            }
            line = search.line;
        }
    }
    Ok(None)
}

/// Looks at the same path in other work trees, whose branch the user may have merged or checked out.
async fn written_elsewhere<'r>(
    db: &Db,
    store: &Store,
    all: &'r [Run],
    file: &Path,
    line: &Line,
) -> Result<Option<(&'r Execution, Origin)>> {
    let top = work_tree_of(file);
    let Some(path) = top.and_then(|top| file.strip_prefix(top).ok()) else { return Ok(None) };
    for (run, changes) in all {
        let mut seen = BTreeSet::new();
        for change in changes.iter().rev() {
            let is_work_tree = change.before.head.is_some();
            if !is_work_tree || file.starts_with(&change.dir) || !seen.insert(&change.dir) {
                continue;
            }
            let mut search = Search { store, path, line: line.clone() };
            let Some(origin) = search.through(changes, &change.dir).await? else { continue };
            // A merge brings the target's lines into a worktree, and is the author of none.
            let inspection = db.executions().inspect(run.clone()).await?;
            let attempts = attempts_until(&inspection, &origin.changes[0]).await?;
            let merges = ["merge", "pull request"];
            if attempts.iter().all(|attempt| !merges.contains(&&*attempt.task.component_type)) {
                return Ok(Some((run, origin)));
            }
        }
    }
    Ok(None)
}

/// The attempt that made `change`, and the earlier ones of its step, newest first.
async fn attempts_until(run: &Inspection, change: &Change) -> Result<Vec<Attempt>> {
    let filter = AttemptFilter { node: Some(change.node), path: String::new() };
    let mut attempts = run.attempts(filter, Page::ALL).await?;
    attempts.retain(|attempt| attempt.task.id.seq() < change.id);
    Ok(attempts)
}

async fn print(
    console: &mut Console,
    run: &Inspection,
    origin: &Origin,
    file: &Path,
) -> Result<()> {
    let execution = &run.execution;
    let started = console.clock.ago(execution.started_at);
    let about = format!("{} ({}, started {started})", execution.id, runs::workflow(execution));
    let out = &mut console.out;
    out.put(DIM, "Run     ")?.line(PLAIN, &one_line(&about))?;
    if let Some(landing) = &origin.landing {
        out.put(DIM, "Landed  ")?.line(PLAIN, &one_line(&landing.path))?;
    } else if !file.starts_with(&origin.changes[0].dir) {
        let dir = one_line(&origin.changes[0].dir.to_string_lossy());
        out.put(DIM, "In      ")?.line(PLAIN, &format!("{dir}, matched by content"))?;
    }
    if origin.changes.iter().any(|change| change.is_shared) {
        let text = "other steps, code or runs worked in the directory at the same time, and one may have written it";
        out.put(ALERT, "Shared  ")?.line(PLAIN, text)?;
    }

    for change in &origin.changes {
        out.put(DIM, "Step    ")?.line(BOLD, &one_line(&change.path))?;
        // A later attempt may only have been told to go on, so the first prompt is shown too.
        let attempts = attempts_until(run, change).await?;
        let mut prompts = Vec::new();
        for attempt in attempts.last().into_iter().chain(attempts.first()) {
            prompts.extend(prompt_of(run, attempt).await?);
        }
        prompts.dedup();
        for prompt in prompts {
            out.block("> ", PLAIN, &prompt)?;
        }
    }
    Ok(())
}

/// For a command, this is its text.
async fn prompt_of(run: &Inspection, attempt: &Attempt) -> Result<Option<String>> {
    for logged in run.log("", Some(attempt.task.id)).await?.more().await? {
        if let Entry::Prompt { text } = logged.entry {
            return Ok(Some(text));
        }
    }
    Ok(None)
}
