//! What several changes of one directory add up to.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use futures_util::future::try_join_all;
use smithers_db::Seq;

use crate::checkpoint::Checkpoint;
use crate::diff::{Difference, may_ignore_less};
use crate::history::Change;
use crate::store::Store;

/// Each diff starts its own git process.
const DIFFS_AT_ONCE: usize = 4;

/// A time in which one step or another was always at work.
pub(crate) struct Stretch<'c> {
    before: &'c Checkpoint,
    after: &'c Checkpoint,
    ended: Seq,
}

impl Store {
    /// What `changes` did together, in the order of the paths. They are of one directory, and oldest
    /// first. One that has no `after` does not count.
    ///
    /// A file that only others touched, between two of them, is not among these. Each file goes from
    /// how the first to change it found it, to how the last left it.
    pub async fn net_differences(&self, changes: &[Change]) -> Result<Vec<Difference>> {
        self.net_of(&stretches(changes)).await
    }

    pub(crate) async fn net_of(&self, stretches: &[Stretch<'_>]) -> Result<Vec<Difference>> {
        let mut in_order = Vec::new();
        // One comparison does for stretches with nothing between them, however many they are.
        for chain in stretches.chunk_by(|earlier, later| earlier.after == later.before) {
            let before = chain[0].before;
            let after = chain[chain.len() - 1].after;
            let differences = self.diff(before, after).await?;
            let has_same_view =
                before.left_out == after.left_out && !may_ignore_less(before, after, &differences);
            if chain.len() == 1 || has_same_view {
                in_order.extend(differences);
                continue;
            }
            // A file that came into view on the way is known only to the later stretches.
            for stretch in chain {
                in_order.extend(self.diff(stretch.before, stretch.after).await?);
            }
        }
        self.fold(in_order).await
    }

    /// One diff for each time in which any of `changes` was at work, for a take-back. Lines are not
    /// counted.
    pub async fn diffs(&self, changes: &[Change]) -> Result<Vec<Vec<Difference>>> {
        let mut diffs = Vec::new();
        for some in stretches(changes).chunks(DIFFS_AT_ONCE) {
            let started = some.iter().map(|it| self.diff_uncounted(it.before, it.after));
            diffs.extend(try_join_all(started).await?);
        }
        Ok(diffs)
    }

    async fn fold(&self, in_order: Vec<Difference>) -> Result<Vec<Difference>> {
        let mut by_path = BTreeMap::<PathBuf, Difference>::new();
        let mut changed_again = BTreeSet::new();
        for later in in_order {
            match by_path.entry(later.path.clone()) {
                Entry::Vacant(place) => {
                    place.insert(later);
                }
                Entry::Occupied(mut place) => {
                    place.get_mut().new = later.new;
                    changed_again.insert(later.path);
                }
            }
        }
        by_path.retain(|_, difference| difference.old != difference.new);

        let to_count: Vec<_> =
            changed_again.iter().filter_map(|path| by_path.get(path)).cloned().collect();
        for [old, new] in self.trees_of(&to_count).await? {
            for counted in self.diff_trees(&old, &new).await? {
                by_path.insert(counted.path.clone(), counted);
            }
        }
        Ok(by_path.into_values().collect())
    }
}

/// Joins the changes that overlap. The last of them to end has the newest files.
pub(crate) fn stretches<'c>(changes: impl IntoIterator<Item = &'c Change>) -> Vec<Stretch<'c>> {
    let mut stretches = Vec::<Stretch>::new();
    for change in changes {
        let Some(after) = &change.after else { continue };
        let ended = change.ended.unwrap_or(change.id);
        match stretches.last_mut() {
            Some(open) if change.id < open.ended => {
                if ended > open.ended {
                    open.after = after;
                    open.ended = ended;
                }
            }
            _ => stretches.push(Stretch { before: &change.before, after, ended }),
        }
    }
    stretches
}
