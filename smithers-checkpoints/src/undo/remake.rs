//! The files with which a fork makes a removed worktree again.

use std::path::Path;

use anyhow::{Context, Result};
use smithers_db::engine::{ChangeRow, TOP};
use smithers_db::{Db, Seq};

use super::record::Scope;
use super::select;
use crate::checkpoint::Checkpoint;
use crate::history::{Change, Outsiders};
use crate::store::Store;

/// The path of the row that holds one. It is part of the database's format.
const REMAKE_PATH: &str = "remake";

/// Two ways to have a directory as it was before a step.
pub struct Remake {
    /// As the step found it.
    pub exact: Checkpoint,
    /// As it was last, without the changes of that step and later ones. On top of a commit that
    /// has landed, the next merge replaces that work and does not conflict with it.
    pub rebased: Option<Checkpoint>,
}

impl Remake {
    /// `changes` are those of the directory, some of which began in `scope`.
    pub(super) async fn plan(store: &Store, scope: Scope, changes: &[Change]) -> Result<Self> {
        let first = changes.iter().find(|change| scope.is_late_enough(change));
        let exact = first.context("no step changed the directory")?.before.clone();
        select::refuse_shared(store, scope, changes).await?;
        let mut rebased = None;
        if let Some(last) = changes.last().filter(|last| select::is_merge(last))
            && let Some(landed) = &last.after
        {
            rebased = store.without(landed, &select::diffs(store, scope, changes).await?).await?;
        }
        Ok(Self { exact, rebased })
    }

    pub(super) fn to_row(&self, id: Seq, dir: &Path) -> Result<ChangeRow> {
        let change = Change {
            id,
            node: TOP,
            path: REMAKE_PATH.to_owned(),
            dir: dir.to_owned(),
            before: self.exact.clone(),
            after: self.rebased.clone(),
            ended: None,
            is_shared: false,
            outsiders: Outsiders::default(),
        };
        change.to_row()
    }

    /// What `db`'s execution was forked with for the worktree that is to be made at `dir`, unless a
    /// step has worked in that worktree since.
    ///
    /// Its folder may have been another, as after a move of the repository. The names of all its
    /// folders begin with `name`.
    pub async fn of(db: &Db, dir: &Path, name: &str) -> Result<Option<Self>> {
        let mut rows = db.changes().await?;
        rows.retain(|row| {
            row.dir.file_name().is_some_and(|own| own.to_string_lossy().starts_with(name))
        });
        // Another repository may have a branch of the same name.
        if rows.iter().any(|row| row.dir.parent() == dir.parent()) {
            rows.retain(|row| row.dir.parent() == dir.parent());
        }
        let is_remake = |row: &ChangeRow| row.node == TOP && row.path == REMAKE_PATH;
        let unused = rows.into_iter().rev().take_while(is_remake);
        let Some(row) = unused.min_by_key(|row| row.dir != dir) else { return Ok(None) };
        let Change { before, after, .. } = Change::from_row(row)?;
        Ok(Some(Self { exact: before, rebased: after }))
    }
}
