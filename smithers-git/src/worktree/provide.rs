//! Giving a worktree the ignored files that its steps need.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use smithers_core::Halt;
use smithers_core::engine::Step;
use smithers_db::engine::stable_hash;
use tokio::task::spawn_blocking;

use super::Base;
use super::contents::{Contents, stamp};
use super::copy::Copier;
use super::include::{Patterns, Selection};
use super::record::{Baseline, Record};
use super::setup::run_setup;
use crate::build_output::is_made_by_tool;
use crate::command::{Git, nul_terminated};
use crate::commit::listing::files_of;
use crate::files::{remove_file, remove_folder};
use crate::managed::ManagedWorktree;
use crate::notice::{list_some, quote_path};

/// What makes a worktree ready.
pub(super) struct Recipe {
    pub copy: Patterns,
    pub setup: Option<String>,
    /// Where in it the steps run.
    pub subdir: PathBuf,
}

impl Recipe {
    pub fn dir_in(&self, managed: &ManagedWorktree) -> PathBuf {
        managed.path.components().chain(self.subdir.components()).collect()
    }

    /// Does what has not been done, so a worktree in use gets what the user has added since: files
    /// that it lacks or has an older copy of, and a `setup` that is new.
    pub async fn provide(
        &self,
        step: &Step,
        managed: &ManagedWorktree,
        base: &Base,
    ) -> Result<(), Halt> {
        let top = &managed.path;
        let copier = Copier { from: managed.main.dir.clone(), to: top.clone() };
        let mut selection = Selection::of(step, &managed.main, &self.copy).await?;
        note_committed_copies(managed, &copier, &selection, base).await?;

        let mut record = managed.require_record()?;
        let setup_hash = self.setup.as_deref().map(stable_hash);
        let has_new_setup = setup_hash.is_some() && record.setup != setup_hash;
        let is_due = has_new_setup || record.baseline.is_some();
        if selection.files.is_empty() && !is_due {
            return Ok(());
        }
        let mut unchanged = record.stamps.clone();
        unchanged.retain(|path, stamped| stamp(&top.join(path)) == *stamped);
        selection.files.retain(|file| {
            copier.is_missing(file) || (unchanged.contains_key(file) && copier.is_older(file))
        });
        if selection.files.is_empty() && !is_due {
            return Ok(());
        }

        let before = Contents::of(managed).await?.status;
        let found = Baseline { changed: before.changed, ignored: before.ignored.clone() };
        let baseline = record.baseline.get_or_insert(found).clone();
        managed.save(&record)?;
        copy_in(step, managed, copier, selection).await?;
        if let Some(line) = &self.setup {
            let dir = self.dir_in(managed);
            fs::create_dir_all(&dir)?;
            run_setup(step, line, &dir).await?;
        }
        let after = Contents::of(managed).await?.status;
        let changed: Vec<_> = after.changed.difference(&baseline.changed).collect();
        refuse_changes(step, managed, &changed)?;

        let mut record = managed.require_record()?;
        // What appeared between two attempts may be the user's. With no stamp, it is saved at the end.
        let written = after.ignored.difference(&before.ignored);
        take_stamps(&mut record, top, written.chain(unchanged.keys()));
        record.provided.extend(after.ignored.difference(&baseline.ignored).cloned());
        record.setup = setup_hash;
        record.baseline = None;
        Ok(managed.save(&record)?)
    }
}

/// Counts among the copies those that a new worktree has from its branch, because a step committed
/// them by force in an earlier one.
async fn note_committed_copies(
    managed: &ManagedWorktree,
    copier: &Copier,
    selection: &Selection,
    base: &Base,
) -> Result<()> {
    let mut record = managed.require_record()?;
    if record.owner.is_some() {
        return Ok(());
    }
    let present: Vec<_> = selection.files.iter().filter(|file| !copier.is_missing(file)).collect();
    if present.is_empty() {
        return Ok(());
    }
    let of_base = files_of(&managed.parent, Some(&base.commit(&managed.parent).await?)).await?;
    for file in present {
        if !of_base.contains_key(Path::new(file)) {
            record.copied.insert(file.clone());
        }
    }
    managed.save(&record)
}

/// Fails if `setup` has `changed` any file that git does not ignore.
fn refuse_changes(step: &Step, managed: &ManagedWorktree, changed: &[&String]) -> Result<()> {
    if changed.is_empty() {
        return Ok(());
    }
    let names = list_some(changed, |path| quote_path(step, path.as_ref()));
    // A new worktree is removed, but one in use keeps the changes.
    let clean_up = match managed.owner()? {
        Some(_) => format!("put back or commit those in `{}`, and ", managed.path.display()),
        None => String::new(),
    };
    bail!(
        "`setup` changed {names}, which would land as the worktree's work; {clean_up}have git \
         ignore what it writes, or use a command that leaves tracked files alone, as `npm ci` \
         does, then resume"
    )
}

/// Records how `paths` look now, so that a step's change to one can be told.
fn take_stamps<'p>(record: &mut Record, top: &Path, paths: impl Iterator<Item = &'p String>) {
    for path in paths.filter(|path| !is_made_by_tool(top, path.as_ref())) {
        record.stamps.insert(path.clone(), stamp(&top.join(path)));
    }
}

async fn copy_in(
    step: &Step,
    managed: &ManagedWorktree,
    copier: Copier,
    selection: Selection,
) -> Result<()> {
    if selection.files.is_empty() {
        return Ok(());
    }
    let repo = managed.repo().await?;
    if let Some(folder) = managed.path.parent() {
        // A folder above the main checkout may be all that keeps others from reading these files.
        _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    }
    let mut record = managed.require_record()?;
    let earlier = record.copied.clone();
    let summary = selection.summary();
    record.copied.extend(summary.iter().cloned());
    // The copies may change what `setup` does.
    record.setup = None;
    managed.save(&record)?;

    let files = selection.files;
    let files = spawn_blocking(move || copier.copy(&files).map(|()| files)).await??;
    // A folder may ignore itself, so this is known only once the files are there.
    let exposed = not_ignored(&repo, &files).await?;
    if exposed.is_empty() {
        // If `setup` fails for one of them, the user's correction of it is then copied too.
        take_stamps(&mut record, &managed.path, summary.iter());
        managed.save(&record)?;
        return smithers_checkpoints::leave_out(&repo.git_dir, &record.copied);
    }
    for file in &exposed {
        let path = managed.path.join(file.trim_end_matches('/'));
        if path.is_dir() && !path.is_symlink() {
            remove_folder(path).await?;
        } else {
            remove_file(&path)?;
        }
    }
    record.copied = earlier;
    managed.save(&record)?;
    Err(anyhow!(
        "the worktree's own rules do not ignore {}, so a copy could be committed; commit the rule \
         to its base, or add it to `.git/info/exclude`, then resume",
        list_some(&exposed, |path| quote_path(step, path.as_ref()))
    ))
}

async fn not_ignored(git: &Git, files: &BTreeSet<String>) -> Result<Vec<String>> {
    // This command refuses literal paths. With `./` in front, none is taken for a pattern.
    let git = Git { env: git.env.clone().remove("GIT_LITERAL_PATHSPECS"), ..git.clone() };
    let asked = files.iter().map(|file| format!("./{}", file.trim_end_matches('/'))).collect();
    let args = ["check-ignore", "--no-index", "-z", "--stdin"];
    let run = git.run_unchecked(&args, &nul_terminated(&asked)).await?;
    let listed = match run.ending.code() {
        Some(1) => String::new(),
        _ => git.checked_output(&args, run)?,
    };
    let ignored: BTreeSet<_> = listed.split('\0').filter_map(|it| it.strip_prefix("./")).collect();
    Ok(files.iter().filter(|file| !ignored.contains(file.trim_end_matches('/'))).cloned().collect())
}
