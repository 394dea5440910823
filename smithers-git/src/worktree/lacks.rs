//! Telling the user, before any agent is paid, what their checkout has and a worktree does not.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use parking_lot::Mutex;
use smithers_core::engine::Step;

use super::contents::Status;
use super::include::SmithersFiles;
use crate::build_output::is_build_output;
use crate::managed::ManagedWorktree;
use crate::notice::{list_some, quote_path};
use crate::writer::Writer;

/// Agents take these from the main checkout if the worktree has none, in their folder or above.
const AGENT_SET_UP: &[&str] =
    &[".claude", ".codex", "AGENTS.md", "AGENTS.override.md", "CLAUDE.local.md", "CLAUDE.md"];

/// The checkouts that this run has compared with a worktree.
#[derive(Default)]
struct Compared(Mutex<HashSet<PathBuf>>);

/// `subdir` is where the steps run. A run does this for its first worktree only.
pub(super) async fn notice_lacks(
    step: &Step,
    managed: &ManagedWorktree,
    subdir: &Path,
) -> Result<()> {
    let main = &managed.main;
    if !step.run_local::<Compared>().0.lock().insert(main.dir.clone()) {
        return Ok(());
    }
    // Without the lock, the files of a merge that is half done would pass for the user's changes.
    let writer = Writer::acquire(main).await?;
    let mut status = Status::of(&writer).await?;
    drop(writer);
    let own = SmithersFiles::in_checkout(&main.dir);
    let is_needless = |path: &str| {
        let is_set_up = subdir
            .ancestors()
            .any(|dir| AGENT_SET_UP.iter().any(|name| Path::new(path).starts_with(dir.join(name))));
        own.has(path) || (is_set_up && !managed.path.join(path).exists())
    };
    status.ignored.retain(|path| !is_needless(path));
    status.changed.retain(|path| !is_needless(path));

    let mut missing = BTreeSet::new();
    for path in &status.ignored {
        let lacked = Path::new(path).ancestors().take_while(|it| !managed.path.join(it).exists());
        let Some(topmost) = lacked.last() else { continue };
        let folder = topmost.parent().unwrap_or(topmost);
        let is_settings = path.rsplit('/').next().is_some_and(|name| name.starts_with(".env"));
        let holds_worktree = managed.path.starts_with(main.dir.join(topmost));
        if (folder.as_os_str().is_empty() || folder == subdir || is_settings) && !holds_worktree {
            // What a build makes anyway comes last, where the list may be cut.
            missing.insert((is_build_output(&main.dir, path.as_ref()), topmost));
        }
    }

    let mut parts = Vec::new();
    if !missing.is_empty() {
        let missing: Vec<_> = missing.into_iter().collect();
        let names = list_some(&missing, |(_, path)| quote_path(step, path));
        parts.push(format!("the ignored {names}, which `copy` or `setup` can provide"));
    }
    if !status.changed.is_empty() {
        let changed: Vec<_> = status.changed.iter().collect();
        let names = list_some(&changed, |path| quote_path(step, path.as_ref()));
        parts.push(format!("your uncommitted changes to {names}"));
    }
    if !parts.is_empty() {
        step.lasting_notice(format!("the worktree lacks {}", parts.join("; and ")));
    }
    Ok(())
}
