//! `prune`: delete finished runs, having said which.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;
use jiff::Timestamp;
use smithers_checkpoints::{Pruned, Store};
use smithers_db::{Db, Execution, Page};
use smithers_report::figures::count;
use smithers_report::style::{BOLD, PLAIN};
use smithers_report::{input, text};

use super::Console;
use crate::runs;
use crate::terminal;

#[derive(Args)]
pub struct Prune {
    /// Only runs that ended at least this long ago, such as `12h`, `2w` or `0s`
    #[arg(long, value_name = "AGE", default_value = "7d", value_parser = parse_age)]
    older_than: i128,
    /// Also runs that a program named, though their next pass would start from their keys
    #[arg(long)]
    named: bool,
    /// Delete without asking
    #[arg(short, long)]
    yes: bool,
    /// Only say what would be deleted
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
}

/// In milliseconds.
fn parse_age(text: &str) -> Result<i128> {
    let age = input::parse_duration(text)?;
    ensure!(!age.is_negative(), "an age cannot be negative");
    Ok(age.as_millis())
}

impl Prune {
    pub(super) async fn run(self, console: &mut Console) -> Result<()> {
        let db = console.open().await?;
        let clock = console.clock;
        let all = db.executions().list(Page::ALL).await?;
        let mut to_delete = Vec::new();
        for run in obsolete(&all, |end| i128::from(clock.span(end, None)) >= self.older_than) {
            if self.named || !carries_keys(&db, run).await? {
                to_delete.push(run);
            } else {
                let id = text::line(&run.id, usize::MAX);
                console.say(&format!(
                    "Keeping {id}, whose next pass starts from its keys; `--named` deletes it."
                ))?;
            }
        }
        let number = count(to_delete.len() as u64, "finished run");
        let kept = all.len() - to_delete.len();
        if to_delete.is_empty() {
            console.say("There is nothing to delete; see `--older-than`.")?;
            return if self.yes { compact(console, &db, size(&db)).await } else { Ok(()) };
        }
        let row = |run: &&Execution| {
            [
                (BOLD, run.id.clone()),
                (PLAIN, runs::workflow(run).into()),
                (terminal::status_style(run.status), run.status.to_string()),
                (PLAIN, clock.ago(ended(run))),
            ]
        };
        console.out.table(["RUN", "WORKFLOW", "STATUS", "ENDED"], to_delete.iter().map(row))?;
        console.say(&format!(
            "Pruning deletes {number}, state and transcripts included, and keeps {kept}."
        ))?;
        if self.dry_run || !(self.yes || confirm()?) {
            return console.say("Nothing was deleted.");
        }
        let ids: Vec<_> = to_delete.iter().map(|run| run.id.clone()).collect();
        let before = size(&db);
        let deleted = db.executions().delete_finished(&ids).await?;
        console.say(&format!("Deleted {}.", count(deleted as u64, "run")))?;
        compact(console, &db, before).await
    }
}

fn ended(run: &Execution) -> Timestamp {
    run.ended_at.unwrap_or(run.started_at)
}

/// Whether `run` has keys that a later start would read. A launcher gives each start a new id, but
/// a program that chooses the id itself comes back to the same execution.
async fn carries_keys(db: &Db, run: &Execution) -> Result<bool> {
    Ok(run.launch.is_none() && db.with_execution(&run.id).state().history_length().await? > 0)
}

/// The old runs that no command line needs, out of `all`, which is newest first.
fn obsolete(all: &[Execution], is_old: impl Fn(Timestamp) -> bool) -> Vec<&Execution> {
    fn command(run: &Execution) -> Option<(&str, &Path, &str)> {
        run.launch.as_ref().map(|launch| (&*launch.workflow, &*launch.dir, &*launch.params))
    }
    let unfinished = all.iter().filter(|run| !run.status.is_final());
    let mut abandoned: HashSet<_> = unfinished.filter_map(command).collect();
    // A command resumes its newest run if that is unfinished, so deleting the run that replaced an
    // abandoned one would bring that back.
    let mut obsolete = Vec::new();
    for run in all {
        let is_newest_of_abandoned = command(run).is_some_and(|command| abandoned.remove(&command));
        if !is_newest_of_abandoned && run.status.is_final() && is_old(ended(run)) {
            obsolete.push(run);
        }
    }
    obsolete
}

fn confirm() -> Result<bool> {
    terminal::confirm("Delete them?", "nothing was deleted; add `--yes` to delete these runs")
}

/// Gives back the space that no run needs. `before` is the database's size before any was deleted.
async fn compact(console: &mut Console, db: &Db, before: f64) -> Result<()> {
    compact_database(console, db, before).await?;
    match Store::prune(db).await? {
        Pruned::NoStore => Ok(()),
        Pruned::InUse => console.say(
            "The checkpoints are in use, so none was freed; `smithers prune --yes` frees them \
             afterwards.",
        ),
        Pruned::Done { bytes_before, bytes_after } => console.say(&format!(
            "The checkpoints went from {:.1} MB to {:.1} MB.",
            bytes_before as f64 / 1e6,
            bytes_after as f64 / 1e6
        )),
    }
}

async fn compact_database(console: &mut Console, db: &Db, before: f64) -> Result<()> {
    if db.executions().compact().await? {
        return console
            .say(&format!("The database went from {before:.1} MB to {:.1} MB.", size(db)));
    }
    console.say(
        "A run is in progress, so the file keeps its size for new rows to use; \
         `smithers prune --yes` shrinks it afterwards.",
    )
}

/// The megabytes of the file and its write-ahead log.
fn size(db: &Db) -> f64 {
    let Some(path) = db.path() else { return 0.0 };
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    let bytes = |file: &Path| file.metadata().map_or(0, |metadata| metadata.len());
    (bytes(path) + bytes(log.as_ref())) as f64 / 1e6
}
