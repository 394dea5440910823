//! What each file holds once its changes are taken back. This reads only the store.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::trees::Entries;
use crate::diff::{Difference, Entry};
use crate::store::{MISSING, Store};

const LINK_MODE: u32 = 0o120000;

/// A file's content and mode, or `None` if there is no file.
type Version = Option<Entry>;

pub(super) type Histories = BTreeMap<PathBuf, History>;

/// The changes of one path, as its versions before and after each, oldest first.
#[derive(Default)]
pub(super) struct History(Vec<(Version, Version)>);

impl History {
    /// The file before the first change.
    pub fn original(&self) -> Option<&Entry> {
        self.0.first().and_then(|(old, _)| old.as_ref())
    }

    /// Whether the file was ever this.
    pub fn has(&self, entry: &Entry) -> bool {
        self.0.iter().any(|(old, new)| old.as_ref() == Some(entry) || new.as_ref() == Some(entry))
    }
}

pub(super) fn histories(changes: &[Vec<Difference>]) -> Result<Histories> {
    let mut histories = Histories::new();
    for Difference { path, old, new, .. } in changes.iter().flatten() {
        let is_plain = |part| matches!(part, Component::Normal(name) if name != ".git");
        ensure!(
            path.file_name().is_some() && path.components().all(is_plain),
            "a checkpoint is damaged: it names `{}`, which is not a file of its directory",
            path.display()
        );
        histories.entry(path.clone()).or_default().0.push((old.clone(), new.clone()));
    }
    Ok(histories)
}

#[derive(Default)]
pub(super) struct Merged {
    /// The new version of each path that changes.
    pub edits: Entries,
    pub overlaps: Vec<PathBuf>,
}

enum Outcome {
    Clean(Version),
    Overlap,
}

pub(super) async fn take_back(
    store: &Store,
    histories: &Histories,
    present: &Entries,
) -> Result<Merged> {
    let mut merged = Merged::default();
    for (path, History(changes)) in histories {
        let now = present.get(path).cloned().flatten();
        match take_back_file(store, changes, &now).await? {
            Outcome::Clean(version) if version == now => {}
            Outcome::Clean(version) => {
                merged.edits.insert(path.clone(), version);
            }
            Outcome::Overlap => merged.overlaps.push(path.clone()),
        }
    }
    Ok(merged)
}

async fn take_back_file(
    store: &Store,
    changes: &[(Version, Version)],
    now: &Version,
) -> Result<Outcome> {
    let Some((_, newest)) = changes.last() else { return Ok(Outcome::Clean(now.clone())) };
    if not_yet_back(changes, now).len() < changes.len() {
        return revert_each(store, changes, now).await;
    }
    // Merging once, and not for each change, finds no overlap with an earlier take-back's result.
    if let Outcome::Clean(target) = revert_each(store, changes, newest).await?
        && let Outcome::Clean(version) = merge(store, newest, now, &target).await?
    {
        return Ok(Outcome::Clean(version));
    }
    if changes[0].0 == *now {
        return Ok(Outcome::Clean(now.clone()));
    }
    revert_each(store, changes, now).await
}

/// If the file is as one of `changes` found it, and not as the last left it, only those before that
/// one are still to take back.
fn not_yet_back<'c>(changes: &'c [(Version, Version)], now: &Version) -> &'c [(Version, Version)] {
    if changes.last().is_some_and(|(_, newest)| newest == now) {
        return changes;
    }
    let first_undone = changes.iter().position(|(old, _)| old == now);
    &changes[..first_undone.unwrap_or(changes.len())]
}

async fn revert_each(
    store: &Store,
    changes: &[(Version, Version)],
    start: &Version,
) -> Result<Outcome> {
    let mut version = start.clone();
    let mut left = changes;
    while let Some(((old, new), earlier)) = not_yet_back(left, &version).split_last() {
        left = earlier;
        match merge(store, new, &version, old).await? {
            Outcome::Clean(merged) => version = merged,
            Outcome::Overlap => return Ok(Outcome::Overlap),
        }
    }
    Ok(Outcome::Clean(version))
}

/// The side that differs from `base`, unless both do and they disagree.
fn changed_side<'v, T: PartialEq>(base: &T, ours: &'v T, theirs: &'v T) -> Option<&'v T> {
    if ours == base {
        Some(theirs)
    } else if theirs == base || theirs == ours {
        Some(ours)
    } else {
        None
    }
}

async fn merge(store: &Store, base: &Version, ours: &Version, theirs: &Version) -> Result<Outcome> {
    if let Some(version) = changed_side(base, ours, theirs) {
        return Ok(Outcome::Clean(version.clone()));
    }
    let (Some(base), Some(ours), Some(theirs)) = (base, ours, theirs) else {
        return Ok(Outcome::Overlap);
    };
    let has_link = [base, ours, theirs].iter().any(|entry| entry.mode == LINK_MODE);
    let mode = changed_side(&base.mode, &ours.mode, &theirs.mode);
    let Some(&mode) = mode.filter(|_| !has_link) else { return Ok(Outcome::Overlap) };
    let id = match changed_side(&base.id, &ours.id, &theirs.id) {
        Some(id) => Some(id.clone()),
        None => merge_text(store, [ours, base, theirs]).await?,
    };
    Ok(id.map_or(Outcome::Overlap, |id| Outcome::Clean(Some(Entry { mode, id }))))
}

/// The id of the merged content, unless the edits overlap or the file is binary.
async fn merge_text(store: &Store, sides: [&Entry; 3]) -> Result<Option<String>> {
    let scratch = TempDir::new_in(store.scratch())?;
    let files = ["ours", "base", "theirs"].map(|name| scratch.path().join(name));
    for (entry, file) in sides.into_iter().zip(&files) {
        let content = store.read(entry).await.map_err(|error| error.context(MISSING))?;
        if content.contains(&0) {
            return Ok(None);
        }
        fs::write(file, content)?;
    }
    // Git exits with the number of conflicts.
    let codes: Vec<_> = (0..=127).collect();
    let merge = store.git()?.args(["merge-file", "--stdout", "--quiet"]).args(&files);
    let merged = merge.run_allowing(&codes).await?;
    if !merged.status.success() {
        return Ok(None);
    }
    store.write(merged.stdout).await.map(Some)
}
