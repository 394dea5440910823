//! Remembering that the ignore rules have changed, even once they are as they were.

use anyhow::Result;
use smithers_db::engine::stable_hash;

use super::Scanner;
use super::select::Selection;
use crate::diff::IGNORE_FILE;
use crate::store::Store;

#[derive(Default)]
pub(super) struct Epoch {
    id: u64,
    /// The hash of the forced files at the newest checkpoint.
    forced: u64,
    /// How many scans have met a `.gitignore` since then. All but the last failed or were dropped.
    scans_of_rules: u32,
    /// Whether the index has files from an earlier process, which may have had other rules.
    pub is_inherited: bool,
}

impl Epoch {
    pub fn new(is_inherited: bool) -> Self {
        Self { is_inherited, ..Self::default() }
    }

    /// Call it before the index changes.
    pub fn note(&mut self, selection: &Selection) {
        let added = selection.added.iter().map(|file| &file.path);
        if added.chain(&selection.removed).any(|path| path.ends_with(IGNORE_FILE)) {
            self.scans_of_rules += 1;
        }
    }
}

impl Scanner {
    /// The epoch of the checkpoint that has `tree`, which the index holds.
    pub(super) async fn advance_epoch(&mut self, store: &Store, tree: &str) -> Result<u64> {
        let mut id = self.epoch.id;
        if let Some(newest) = &self.newest {
            let has_other_rules = match self.epoch.scans_of_rules {
                0 => false,
                1 if newest == tree => false,
                // The scan has usually worked this out already.
                1 => {
                    let differences = store.diff_trees(newest, tree).await?;
                    let has_rules = differences.iter().any(|it| it.path.ends_with(IGNORE_FILE));
                    store.remember_diff(newest, tree, differences);
                    has_rules
                }
                _ => true,
            };
            if has_other_rules || self.epoch.forced != self.forced.hash {
                id = stable_hash(&format!("{id} {tree}"));
            }
        } else if self.epoch.is_inherited || self.continued.is_some() {
            let ignored = self.ignored_in_index(store).await?;
            if !ignored.is_empty() {
                id = stable_hash(&format!("{ignored:?}"));
            }
        }
        self.epoch = Epoch { id, forced: self.forced.hash, ..Epoch::default() };
        Ok(id)
    }
}
