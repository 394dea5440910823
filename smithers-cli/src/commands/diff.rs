//! `diff`: what a run did to the files.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use smithers_checkpoints::{Change, ChangeKind, DirectoryChange, FilePatch, Store, redact_patch};
use smithers_db::engine::{StepPath, find_step};
use smithers_db::{Db, Execution, Seq};
use smithers_report::figures::{count, list};
use smithers_report::labels::one_line;
use smithers_report::shell::quote;
use smithers_report::style::{BAD, BOLD, BUSY, DIM, GOOD, PLAIN};
use smithers_secrets::Redactor;

use super::{Console, RunArg};
use crate::runs;
use crate::terminal::Out;

/// How many steps a note names.
const MAX_NAMED_STEPS: usize = 5;
/// How many files an error names.
const MAX_NAMED_FILES: usize = 10;

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    run: RunArg,
    /// Only this step and those in it, named as for `--from`
    #[arg(long, value_name = "STEP")]
    step: Option<String>,
    /// Only this directory, if the run worked in several
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// List the files with their line counts, in place of the patch
    #[arg(long)]
    stat: bool,
    /// Print the files as they are, even if they hold a secret
    #[arg(long)]
    with_secrets: bool,
}

impl Diff {
    pub(super) async fn run(self, console: &mut Console) -> Result<()> {
        let db = console.open().await?;
        let run = runs::find(&db, self.run.id.as_deref()).await?;
        let db = db.with_execution(&run.id);
        let store = runs::store(&db)?;

        let mut changes = Change::of_steps(&db).await?;
        if changes.is_empty() {
            note("the run has no checkpoints: they were off, or no agent or command has run");
            return Ok(());
        }
        let started_in = run.launch.as_ref().map_or(&changes[0].dir, |launch| &launch.dir);
        let own_dir = Change::own_dir(&changes, started_in);
        if let Some(dir) = &self.dir {
            keep_directory(&mut changes, dir)?;
        }
        if let Some(step) = &self.step {
            keep_step(&mut changes, &db, step).await?;
            note_steps(
                changes.iter().filter(|change| change.is_shared),
                "shared its directory with other steps, code or runs, so some of this may be their work",
            );
        }
        end_open_changes(&mut changes, &store, &run).await?;

        let mut directories = store.net_by_directory(&changes).await?;
        directories.sort_by_key(|directory| directory.dir != own_dir);
        if directories.is_empty() {
            note("no file was changed");
        }
        if self.stat {
            for directory in &directories {
                print_stat(&mut console.out, directory, &own_dir)?;
            }
            return Ok(());
        }
        let mut patch = Vec::new();
        for directory in in_one_patch(&directories, &own_dir) {
            patch.extend(store.patch(&directory.differences).await?);
        }
        let secrets = if self.with_secrets { Redactor::default() } else { Redactor::from_env() };
        if io::stdout().is_terminal() {
            Ok(show_patch(&mut console.out, &redact_patch(&patch, &secrets))?)
        } else {
            write_patch(&mut console.out, &patch, &secrets)
        }
    }
}

/// Standard output holds only the patch.
fn note(text: &str) {
    eprintln!("note: {}", one_line(text));
}

fn note_steps<'c>(changes: impl Iterator<Item = &'c Change>, text: &str) {
    let paths: BTreeSet<_> = changes.map(|change| &change.path).collect();
    for path in paths.iter().take(MAX_NAMED_STEPS) {
        note(&format!("{path} {text}"));
    }
    if paths.len() > MAX_NAMED_STEPS {
        note(&format!("the same goes for {} more", paths.len() - MAX_NAMED_STEPS));
    }
}

fn keep_directory(changes: &mut Vec<Change>, dir: &Path) -> Result<()> {
    // A worktree that has been removed still has its changes.
    let absolute = dir.canonicalize().or_else(|_| std::path::absolute(dir))?;
    let top = Change::own_dir(changes, &absolute);
    changes.retain(|change| change.dir == top);
    changes.first().map(drop).with_context(|| {
        format!(
            "the run did not work in `{}`; `--stat` lists where it changed files",
            dir.display()
        )
    })
}

async fn keep_step(changes: &mut Vec<Change>, db: &Db, name: &str) -> Result<()> {
    let steps = db.executions().steps(db.execution_id()).await?;
    let (first, path) = find_step(db.execution_id(), name, &steps)?;
    let mut below = BTreeSet::from([first]);
    for (id, _, node) in &steps {
        if below.contains(&node.parent) {
            below.insert(*id);
        }
    }
    // A phase has no node, so only their paths say which steps are in it.
    let is_in_phase = |change: &Change| {
        StepPath::new(&change.path).segments().any(|segment| segment.path.as_str() == path)
    };
    changes.retain(|it| below.contains(&it.node) || (it.node >= first && is_in_phase(it)));
    Ok(())
}

/// A step that is at work, or was killed, has no checkpoint after it yet. The present stands in.
async fn end_open_changes(changes: &mut [Change], store: &Store, run: &Execution) -> Result<()> {
    let is_open = |change: &Change| change.after.is_none();
    let can_end =
        |change: &Change| is_open(change) && !run.status.is_final() && change.dir.is_dir();
    note_steps(
        changes.iter().filter(|change| can_end(change)),
        "has not ended, so all that has changed since it began counts as its work",
    );
    let dirs: BTreeSet<_> =
        changes.iter().filter(|it| can_end(it)).map(|it| it.dir.clone()).collect();
    for dir in dirs {
        let files = store.work_tree(&dir).await?;
        if files.root() != dir {
            continue;
        }
        let mut open: Vec<_> =
            changes.iter_mut().filter(|it| is_open(it) && it.dir == dir).collect();
        files.continue_from(&open[0].before).await;
        let present = files.checkpoint().await?;
        for change in &mut open {
            change.after = Some(present.clone());
            change.ended = Some(Seq::MAX);
        }
    }
    note_steps(
        changes.iter().filter(|change| is_open(change)),
        "has no checkpoint after it, so its changes are missing",
    );
    Ok(())
}

/// Those of `directories` whose patches `git apply` can take as one. Notes name the others.
///
/// The run's own directory stands alone, so that its patch can be applied in reverse there.
fn in_one_patch<'d>(
    directories: &'d [DirectoryChange],
    own_dir: &Path,
) -> Vec<&'d DirectoryChange> {
    let has_own = directories.iter().any(|directory| directory.dir == own_dir);
    let mut taken = BTreeSet::new();
    let mut chosen = Vec::new();
    for directory in directories {
        let paths = || directory.differences.iter().map(|difference| &difference.path);
        let is_own = directory.dir == own_dir;
        let dir = quote(&directory.dir);
        if is_own || (!has_own && paths().all(|path| !taken.contains(path))) {
            taken.extend(paths());
            chosen.push(directory);
            if !is_own {
                note(&format!("the patch has the changes in {dir}"));
            }
        } else {
            let files = count(directory.differences.len() as u64, "changed file");
            note(&format!("the patch leaves out {files} in another directory; see `--dir {dir}`"));
        }
    }
    chosen
}

/// A redacted patch would damage the file that it is applied to, so such a file is left out.
fn write_patch(out: &mut Out, patch: &[u8], secrets: &Redactor) -> Result<()> {
    let mut left_out = Vec::new();
    for part in FilePatch::all(patch) {
        if part.holds_secret(secrets) {
            let mut names = part.names();
            secrets.redact(&mut names);
            left_out.push(format!("`{}`", one_line(&names)));
        } else {
            out.bytes(part.0)?;
        }
    }
    out.flush()?;
    ensure!(
        left_out.is_empty(),
        "the patch leaves out what holds a secret: {}; add `--with-secrets` for all of it",
        list(&left_out, MAX_NAMED_FILES)
    );
    Ok(())
}

fn show_patch(out: &mut Out, patch: &str) -> io::Result<()> {
    for line in patch.lines() {
        let style = match line.bytes().next() {
            Some(b'+') => GOOD,
            Some(b'-') => BAD,
            Some(b'@') => BUSY,
            Some(b' ') => PLAIN,
            _ => BOLD,
        };
        // A reviewer must see these, which `line` would drop or take for the end of a line.
        out.line(style, &line.replace('\x1b', "␛").replace('\r', "␍"))?;
    }
    Ok(())
}

fn print_stat(out: &mut Out, directory: &DirectoryChange, own_dir: &Path) -> io::Result<()> {
    if directory.dir != own_dir {
        out.line(BOLD, &format!("In {}:", one_line(&directory.dir.to_string_lossy())))?;
    }
    let mut added = 0;
    let mut removed = 0;
    for difference in directory.deletions_first() {
        let kind = difference.kind();
        out.put(if kind == ChangeKind::Deleted { BAD } else { PLAIN }, &format!("{kind:<7} "))?;
        out.put(PLAIN, &one_line(&difference.path.to_string_lossy()))?;
        match difference.lines {
            Some(lines) => {
                added += lines.added;
                removed += lines.removed;
                out.line(DIM, &format!("  +{} -{}", lines.added, lines.removed))?;
            }
            None => out.line(DIM, "  binary")?,
        }
    }
    let files = count(directory.differences.len() as u64, "file");
    out.line(PLAIN, &format!("{files} changed, +{added} -{removed}"))
}
