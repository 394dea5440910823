//! A merge, a rebase or the like that is under way in a work tree, and who began it.

use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use smithers_core::Halt;
use smithers_core::engine::Step;
use smithers_db::engine::git_dir_of;

use crate::facts;
use crate::repository::Repository;

/// The file that git writes once at the start of each, and its name.
const MARKERS: &[(&str, &str)] = &[
    ("rebase-merge/onto", "a rebase"),
    ("rebase-apply/last", "a rebase or a `git am`"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer/head", "a series of cherry-picks or reverts"),
];

/// A reftable has the markers of these two as refs. The file with the message to commit shows that
/// one may be under way.
const REFTABLE_MARKER: (&str, &str) = ("MERGE_MSG", "a cherry-pick or a revert");

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Operation {
    pub name: String,
    pub began: SystemTime,
}

impl Operation {
    pub async fn under_way(repo: &Repository) -> Result<Option<Self>> {
        let Some(operation) = Self::suspected(&repo.git_dir) else { return Ok(None) };
        let is_real = operation.name != REFTABLE_MARKER.1
            || repo.resolve("CHERRY_PICK_HEAD").await?.is_some()
            || repo.resolve("REVERT_HEAD").await?.is_some();
        Ok(is_real.then_some(operation))
    }

    /// What the files suggest, which takes no process to find out.
    fn suspected(git_dir: &Path) -> Option<Self> {
        let of_reftable = git_dir.join("reftable").exists().then_some(&REFTABLE_MARKER);
        MARKERS.iter().chain(of_reftable).find_map(|&(file, name)| {
            let began = git_dir.join(file).metadata().ok()?.modified().ok()?;
            Some(Self { name: name.to_owned(), began })
        })
    }
}

/// Does `work`, and records as the workflow's own an operation that it begins in `dir`.
pub(crate) async fn watch<T>(
    step: &Step,
    dir: &Path,
    work: impl Future<Output = T>,
) -> Result<T, Halt> {
    let Some(git_dir) = git_dir_of(dir).and_then(|git_dir| git_dir.canonicalize().ok()) else {
        return Ok(work.await);
    };
    let before = Operation::suspected(&git_dir);
    let value = work.await;
    if let Some(after) = Operation::suspected(&git_dir)
        && before.as_ref() != Some(&after)
    {
        step.remember_shared(facts::own_operation(&git_dir), &after)?;
    }
    Ok(value)
}
