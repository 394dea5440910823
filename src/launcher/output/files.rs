//! The files that an execution changed, for the summary.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};
use smithers_checkpoints::{Change, ChangeKind, Store};
use smithers_core::engine::RunSecrets;
use smithers_db::Db;
use smithers_report::style::{ALERT, BAD, DIM, PLAIN, Painter};
use smithers_report::{figures, text};

/// How many files the summary names. As many deleted ones are named besides.
const MAX_NAMED: usize = 20;
/// How many files the JSON outcome names.
const MAX_IN_JSON: usize = 10_000;
/// The end of the run waits no longer for the list.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Its text is redacted, but is not yet safe for a terminal.
#[derive(Default)]
pub struct ChangedFiles {
    /// Deletions first.
    files: Vec<ChangedFile>,
    /// False if there are no checkpoints to tell from.
    is_known: bool,
    /// What went wrong in reading those.
    error: Option<String>,
}

#[derive(Serialize)]
struct ChangedFile {
    path: String,
    /// The top folder, unless that is the run's own.
    dir: Option<String>,
    kind: ChangeKind,
    lines_added: u64,
    lines_removed: u64,
}

impl ChangedFiles {
    /// Those of `db`'s execution, which was started in `dir`.
    pub async fn read(db: &Db, dir: &Path, secrets: &RunSecrets) -> Self {
        let redactor = secrets.redactor();
        let listed = tokio::time::timeout(TIMEOUT, list(db, dir)).await;
        match listed.context("that took too long").flatten() {
            Ok(None) => Self::default(),
            Ok(Some(mut files)) => {
                for file in &mut files {
                    redactor.redact(&mut file.path);
                    if let Some(dir) = &mut file.dir {
                        redactor.redact(dir);
                    }
                }
                Self { files, is_known: true, error: None }
            }
            Err(error) => {
                let mut error = format!("{error:#}");
                redactor.redact(&mut error);
                Self { error: Some(error), ..Self::default() }
            }
        }
    }

    /// The summary's lines. `target` names the run to the `smithers` command.
    pub fn lines(&self, target: &str, painter: Painter) -> Vec<String> {
        if let Some(error) = &self.error {
            let note = painter.paint(ALERT, "note:");
            return vec![format!("{note} cannot list the changed files: {}", one_line(error))];
        }
        if self.files.is_empty() {
            return Vec::new();
        }

        let count = figures::count(self.files.len() as u64, "file");
        let mut lines = vec![format!("{count} changed; see `smithers diff {target}`")];
        let deleted = self.files.partition_point(|file| file.kind == ChangeKind::Deleted);
        let (deleted, others) = self.files.split_at(deleted);
        for (files, rest) in [(deleted, "more deleted"), (others, "more")] {
            lines.extend(files.iter().take(MAX_NAMED).map(|file| file.line(painter)));
            if files.len() > MAX_NAMED {
                lines.push(format!("  … and {} {rest}", files.len() - MAX_NAMED));
            }
        }
        lines
    }

    /// Adds its fields to the JSON outcome.
    pub fn add_to(&self, outcome: &mut Value) {
        let named = &self.files[..self.files.len().min(MAX_IN_JSON)];
        outcome["files"] = if self.is_known { json!(named) } else { Value::Null };
        outcome["files_omitted"] = json!(self.files.len() - named.len());
    }
}

impl ChangedFile {
    fn line(&self, painter: Painter) -> String {
        let style = if self.kind == ChangeKind::Deleted { BAD } else { PLAIN };
        let kind = painter.paint(style, format!("{:<7}", self.kind));
        let mut line = format!("  {kind} {}", one_line(&self.path));
        if self.lines_added + self.lines_removed > 0 {
            line += &painter.paint(DIM, format!("  +{} -{}", self.lines_added, self.lines_removed));
        }
        if let Some(dir) = &self.dir {
            line += &painter.paint(DIM, format!("  in {}", one_line(dir)));
        }
        line
    }
}

fn one_line(name: &str) -> String {
    text::line(name, usize::MAX)
}

/// `None` if the execution has no checkpoints.
async fn list(db: &Db, dir: &Path) -> Result<Option<Vec<ChangedFile>>> {
    let Some(database) = db.path().filter(|path| Store::exists(path)) else { return Ok(None) };
    let changes = Change::of_steps(db).await?;
    // Only the start of the execution has no path.
    if changes.iter().all(|change| change.path.is_empty()) {
        return Ok(None);
    }

    let own_dir = Change::own_dir(&changes, dir);
    let mut files = Vec::new();
    for directory in Store::beside(database)?.net_by_directory(&changes).await? {
        let dir = (directory.dir != own_dir).then(|| directory.dir.to_string_lossy().into_owned());
        for difference in directory.differences {
            files.push(ChangedFile {
                path: difference.path.to_string_lossy().into_owned(),
                dir: dir.clone(),
                kind: difference.kind(),
                lines_added: difference.lines.map_or(0, |lines| lines.added),
                lines_removed: difference.lines.map_or(0, |lines| lines.removed),
            });
        }
    }
    files.sort_by_key(|file| file.kind);
    Ok(Some(files))
}
