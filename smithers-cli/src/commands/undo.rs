//! `undo`: take a run's file changes back, having said which.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use smithers_checkpoints::{Difference, Scope, Undo as Plan};
use smithers_db::engine::{TOP, find_step};
use smithers_db::{Db, Seq};
use smithers_report::figures::count;
use smithers_report::style::{BOLD, PLAIN};
use smithers_report::{shell, text};

use super::{Console, RunArg};
use crate::{runs, terminal};

#[derive(Args)]
pub struct Undo {
    #[command(flatten)]
    run: RunArg,
    /// Only the changes of this step and later ones
    #[arg(long, value_name = "STEP")]
    since: Option<String>,
    /// Return to the files as an earlier undo found them. It printed the number
    #[arg(long = "return", value_name = "NUMBER", conflicts_with = "since")]
    return_to: Option<Seq>,
    /// Change the files without asking
    #[arg(short, long)]
    yes: bool,
}

impl Undo {
    pub(super) async fn run(self, console: &mut Console) -> Result<()> {
        let db = console.handle(self.run.id.as_deref()).await?;
        let mut plan = match self.return_to {
            Some(id) => Plan::plan_return(&db, id).await?,
            None => Plan::plan(&db, self.scope(&db).await?).await?,
        };
        ensure!(
            plan.notes.has_checkpoints,
            "run {} has no checkpoints of its steps, so its files stay as they are",
            db.execution_id()
        );
        list(console, &plan)?;

        let files = plan.file_count();
        let question = format!("Change {}?", count(files, "file"));
        let refusal = "no file was touched; add `--yes` to change these";
        if files > 0 && !self.yes && !terminal::confirm(&question, refusal)? {
            return console.say("No file was touched.");
        }
        let target = runs::target(&db);
        if let Some(id) = plan.record().await? {
            let command = shell::how_to_return(&target, id);
            console.say(&format!("Return to the files from before this undo with: {command}"))?;
        }
        plan.apply().await?;

        console.say(&match (files, self.return_to) {
            (0, Some(_)) => "The files are as that undo found them already.".to_owned(),
            (0, None) => "There is nothing to take back.".to_owned(),
            (_, Some(_)) => format!("Returned {}.", count(files, "file")),
            (_, None) => format!("Took back the changes to {}.", count(files, "file")),
        })?;
        if self.return_to.is_some()
            && let Some(earlier) = db.standing_undo().await?
        {
            let command = shell::how_to_return(&target, earlier);
            console.say(&format!("An earlier undo stands. Return from it with: {command}"))?;
        }
        Ok(())
    }

    async fn scope(&self, db: &Db) -> Result<Scope> {
        let mut since = TOP;
        if let Some(step) = &self.since {
            let steps = db.executions().steps(db.execution_id()).await?;
            (since, _) = find_step(db.execution_id(), step, &steps)?;
        }
        Ok(Scope { since, leaves_merges: false })
    }
}

fn list(console: &mut Console, plan: &Plan) -> Result<()> {
    for (dir, differences) in plan.differences() {
        console.out.line(BOLD, &format!("In {}:", shown(dir)))?;
        for difference in differences {
            let line = format!("  {:<8}{}", action(difference), shown(&difference.path));
            console.out.line(PLAIN, &line)?;
        }
    }
    let notes = &plan.notes;
    let paths = |paths: &[PathBuf]| paths.iter().map(|path| shown(path)).collect();
    let sections: [(&str, Vec<String>); 5] = [
        ("These commits stand, as no branch is moved:", notes.commits.clone()),
        (
            "These files changed after the run was killed, and those edits stay:",
            paths(&notes.changed_after_kill),
        ),
        (
            "These files were written around the kill, so an edit of yours counts as the step's:",
            paths(&notes.changed_around_kill),
        ),
        ("These steps have no checkpoints, so their changes stay:", notes.unrecorded_steps.clone()),
        ("These directories no longer exist:", paths(&notes.missing_dirs)),
    ];
    for (heading, items) in sections.iter().filter(|(_, items)| !items.is_empty()) {
        console.out.line(BOLD, heading)?;
        for item in items {
            console.out.line(PLAIN, &format!("  {}", text::line(item, usize::MAX)))?;
        }
    }
    Ok(console.out.flush()?)
}

fn action(difference: &Difference) -> &'static str {
    match (&difference.old, &difference.new) {
        (None, _) => "restore",
        (_, None) => "delete",
        _ => "change",
    }
}

/// On one line, so that no name can pass for another entry.
fn shown(path: &Path) -> String {
    text::line(&path.to_string_lossy(), usize::MAX)
}
