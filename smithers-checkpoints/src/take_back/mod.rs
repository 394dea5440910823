//! Taking changes back, while keeping what was edited since.

mod apply;
mod copies;
mod obstacles;
mod staging;
mod three_way;
mod trees;

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use smithers_report::figures::list;

pub(crate) use self::staging::clear_abandoned;
use crate::checkpoint::Checkpoint;
use crate::diff::Difference;
use crate::permissions::PrivatePaths;
use crate::store::Store;
use crate::work_tree::WorkTree;

/// How many paths an [`Overlap`]'s message names.
const NAMED_PATHS: usize = 20;

/// What taking some changes back would do. Nothing is touched before [`apply`](Self::apply).
pub struct TakeBack {
    files: WorkTree,
    present: Checkpoint,
    result: Checkpoint,
    differences: Vec<Difference>,
    /// The added files that go, or are gone already. A kill may have left their folders empty.
    removed: Vec<PathBuf>,
}

/// Changes cannot be taken back without losing something else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overlap {
    /// The top folder.
    pub dir: PathBuf,
    /// The files below it that were edited in the same place, or that are in the way.
    pub paths: Vec<PathBuf>,
}

impl fmt::Display for Overlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the changes in `{}` cannot be taken back, as ", self.dir.display())?;
        f.write_str("later edits overlap them, or files that no checkpoint holds are in the way:")?;
        let names = self.paths.iter().map(|path| format!("`{}`", path.display()));
        write!(f, " {}", list(names, NAMED_PATHS))?;
        f.write_str(
            "; no file was touched, so revert those edits or move those files, and try again",
        )
    }
}

impl std::error::Error for Overlap {}

impl WorkTree {
    /// Takes a checkpoint, and works out the files without `changes`, which are diffs, oldest first.
    ///
    /// Edits from between the changes and from after them are kept. If that is impossible, the
    /// error is an [`Overlap`]. A path that is already back is left alone.
    pub async fn plan_take_back(&self, changes: &[Vec<Difference>]) -> Result<TakeBack> {
        let store = self.store();
        clear_abandoned(self.root());
        let histories = three_way::histories(changes)?;
        let scanned = self.checkpoint().await?;
        let mut entries = store.entries(&scanned, &histories).await?;
        let unlisted = obstacles::find_unlisted(self, &scanned, &histories, &entries).await?;
        let present = store.edited(&scanned, &unlisted.known).await?;
        entries.extend(unlisted.known);

        let merged = three_way::take_back(store, &histories, &entries).await?;
        let mut overlaps = BTreeSet::new();
        overlaps.extend(merged.overlaps);
        overlaps.extend(unlisted.unknown);
        overlaps.extend(obstacles::in_the_way(self.root(), &merged.edits)?);
        if !overlaps.is_empty() {
            let paths = overlaps.into_iter().collect();
            return Err(Overlap { dir: self.root().to_owned(), paths }.into());
        }

        let result = store.edited(&present, &merged.edits).await?;
        let differences = store.diff_trees(&present.tree, &result.tree).await?;
        let mut removed = Vec::new();
        for (path, history) in &histories {
            let entry = merged.edits.get(path).or(entries.get(path)).and_then(Option::as_ref);
            if entry.is_none() && history.original().is_none() {
                removed.push(path.clone());
            }
        }
        Ok(TakeBack { files: self.clone(), present, result, differences, removed })
    }
}

impl Store {
    /// `checkpoint` without `changes`, or `None` if its other edits overlap them.
    pub(crate) async fn without(
        &self,
        checkpoint: &Checkpoint,
        changes: &[Vec<Difference>],
    ) -> Result<Option<Checkpoint>> {
        let histories = three_way::histories(changes)?;
        let entries = self.entries(checkpoint, &histories).await?;
        let merged = three_way::take_back(self, &histories, &entries).await?;
        if !merged.overlaps.is_empty() {
            return Ok(None);
        }
        self.edited(checkpoint, &merged.edits).await.map(Some)
    }
}

impl TakeBack {
    /// What would change, in the order of the paths. `old` is what is there now.
    pub fn differences(&self) -> &[Difference] {
        &self.differences
    }

    /// The files as the plan found them.
    pub fn present(&self) -> &Checkpoint {
        &self.present
    }

    /// The files as it will leave them.
    pub fn result(&self) -> &Checkpoint {
        &self.result
    }

    /// Changes the files. It touches none if the store lacks any content, or if one of them has
    /// changed since the plan.
    ///
    /// Each file is replaced atomically. After a kill, planning and applying again does the rest.
    pub async fn apply(self) -> Result<()> {
        let root = self.files.root().to_owned();
        let failed = format!("cannot take back the changes in `{}`", root.display());
        let mut staging = None;
        if !self.differences.is_empty() {
            let filled = staging::Staging::fill(&self.files, &self.differences).await;
            staging = Some(filled.context(failed.clone())?);
        }
        // On a thread of its own, it goes on to the end even if this future is dropped.
        let work = move || {
            if let Some(staging) = staging {
                let mut private = PrivatePaths::of(self.files.store(), &root);
                private.load()?;
                apply::replace_files(&root, &staging, &self.differences, &private)?;
            }
            apply::remove_empty_folders(&root, &self.removed);
            anyhow::Ok(())
        };
        tokio::task::spawn_blocking(work).await?.context(failed)
    }
}
