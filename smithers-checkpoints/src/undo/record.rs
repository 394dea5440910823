//! How the database remembers an undo. The paths of these rows are part of its format.

use std::path::Path;

use anyhow::{Context, Result};
use smithers_db::engine::{TOP, UNDO_PATH};
use smithers_db::{Db, Seq};

use super::select::{is_merge, is_rollback};
use crate::diff::Difference;
use crate::history::{Change, Outsiders};
use crate::store::Store;
use crate::take_back::TakeBack;

const BUT_MERGES: &str = " but merges";

/// Which changes to take back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    /// Those of the steps that began at this moment or later.
    pub since: Seq,
    /// A fork goes on to merge again. The files that a `<Merge>` changed follow commits, which
    /// stand, so without them the next merge would be refused or would revert others' work.
    pub leaves_merges: bool,
}

impl Scope {
    pub(super) fn includes(self, change: &Change) -> bool {
        self.is_late_enough(change) && !(self.leaves_merges && is_merge(change))
    }

    /// A `<Try>` begins before its steps and rolls back after them, so its own start does not count.
    pub(super) fn is_late_enough(self, change: &Change) -> bool {
        let began = if is_rollback(change) { change.id } else { change.node };
        began >= self.since
    }

    /// Whether it includes every change that `other` does.
    pub(super) fn covers(self, other: Self) -> bool {
        self.since <= other.since && (other.leaves_merges || !self.leaves_merges)
    }

    fn parse(text: &str) -> Option<Self> {
        let since = text.strip_suffix(BUT_MERGES);
        Some(Self { since: since.unwrap_or(text).parse().ok()?, leaves_merges: since.is_some() })
    }
}

/// It has no `ended` until all its files are in place.
pub(super) fn undo_row(id: Seq, scope: Scope, dir: &Path, plan: &TakeBack) -> Change {
    let suffix = if scope.leaves_merges { BUT_MERGES } else { "" };
    Change {
        id,
        node: TOP,
        path: format!("{UNDO_PATH}{}{suffix}", scope.since),
        dir: dir.to_owned(),
        before: plan.present().clone(),
        after: Some(plan.result().clone()),
        ended: None,
        is_shared: false,
        outsiders: Outsiders::default(),
    }
}

/// One for each directory of each undo that has not been returned from, oldest first.
pub(super) async fn undos(db: &Db) -> Result<Vec<(Scope, Change)>> {
    let mut undos = Vec::new();
    for row in db.changes().await? {
        if let Some(scope) = row.path.strip_prefix(UNDO_PATH).filter(|_| row.node == TOP) {
            let scope = Scope::parse(scope).context("the record of an undo is damaged")?;
            undos.push((scope, Change::from_row(row)?));
        }
    }
    Ok(undos)
}

/// What an undo did. Its two trees differ in just that, whatever they ignore.
pub(super) async fn diff(store: &Store, undo: &Change) -> Result<Vec<Difference>> {
    let after = undo.after.as_ref().context("the record of an undo is damaged")?;
    store.diff_trees(&undo.before.tree, &after.tree).await
}
