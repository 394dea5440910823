//! Applying the changes that were made in a copy of the work tree, exactly once even across a kill.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use smithers_core::Halt;
use smithers_core::engine::Step;

use super::{Head, Index, Snapshot, TransferTree, carrier_commit};
use crate::causes::quote_paths;
use crate::checkout_update::CheckoutUpdate;
use crate::command::nul_terminated;
use crate::facts;
use crate::writer::{PendingChange, Writer};

/// What [`TransferTree::apply`] did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Applied {
    /// The files, the index and `HEAD` all have the changes.
    Whole,
    /// The files have them. `HEAD` had moved here too, so it does not have this commit.
    Uncommitted(String),
    /// Nothing has changed, as both sides changed the files in this list, in ways that conflict.
    Conflict(String),
}

/// How far [`TransferTree::apply`] has come.
#[derive(Serialize, Deserialize)]
pub(crate) enum ApplyStage {
    /// The files are being changed from one tree to the other.
    Writing {
        from: String,
        to: String,
    },
    Done(Applied),
}

impl TransferTree {
    /// Makes the changes from `base` to `changed`, keeping whatever else has changed here since
    /// `base`.
    ///
    /// It records its progress in `step` under the id of the `transfer`. Called again, it finishes
    /// that and repeats nothing.
    pub async fn apply(
        &self,
        base: &Snapshot,
        changed: &Snapshot,
        step: &Step,
        transfer: &str,
    ) -> Result<Applied> {
        changed.check()?;
        if base == changed {
            return Ok(Applied::Whole);
        }
        let record = async |stage: &ApplyStage| {
            step.remember(facts::applying(transfer), stage).map_err(Halt::into_error)?;
            step.sync().await.map_err(Halt::into_error)
        };
        let writer = Writer::acquire(&self.0).await?;
        let stage = step.recall(facts::applying(transfer)).map_err(Halt::into_error)?;
        let (from, to) = match stage {
            Some(ApplyStage::Done(applied)) => return Ok(applied),
            Some(ApplyStage::Writing { from, to }) => {
                self.finish_files(&from, &to).await?;
                (from, to)
            }
            None => (base.files.clone(), changed.files.clone()),
        };
        let now = self.files(&[&from, &to]).await?;
        let to = match self.combine(&from, &now.id, &to).await? {
            Ok(combined) => combined,
            Err(files) => return Ok(Applied::Conflict(quote_paths(&files))),
        };
        record(&ApplyStage::Writing { from: now.id.clone(), to: to.clone() }).await?;
        let work = async {
            now.git.run(&["read-tree", "-m", "-u", &now.id, &to]).await?;
            self.follow_history(base, changed).await
        };
        let change = PendingChange::to_work_tree(&self.0, changed.head.branch.as_ref());
        let applied = writer.run_change(change, work).await?;
        record(&ApplyStage::Done(applied.clone())).await?;
        Ok(applied)
    }

    /// Writes out the files that a killed git left half done.
    async fn finish_files(&self, from: &str, to: &str) -> Result<()> {
        let update = CheckoutUpdate { dir: self.0.dir.clone(), old: from.into(), new: to.into() };
        let rewritten = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=AMT", from, to];
        let mut unfinished = BTreeSet::new();
        for file in self.0.list(&rewritten).await? {
            if update.is_half_written(&self.0, &file).await {
                unfinished.insert(file);
            }
        }
        let (git, _folder) = self.0.with_scratch_index()?;
        git.run(&["read-tree", "--reset", to]).await?;
        let args = ["checkout-index", "--force", "-z", "--stdin"];
        git.run_with_stdin(&args, &nul_terminated(&unfinished)).await.map(drop)
    }

    /// The tree with both sides' changes to `base`, or else the files in which they conflict.
    async fn combine(
        &self,
        base: &str,
        ours: &str,
        theirs: &str,
    ) -> Result<Result<String, BTreeSet<String>>> {
        if ours == base || ours == theirs {
            return Ok(Ok(theirs.into()));
        }
        if theirs == base {
            return Ok(Ok(ours.into()));
        }
        let base = carrier_commit(&self.0, base, &[]).await?;
        let ours = carrier_commit(&self.0, ours, &[&base]).await?;
        let theirs = carrier_commit(&self.0, theirs, &[&base]).await?;
        let args = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"];
        let args = [&args[..], &[&ours, &theirs]].concat();
        let run = self.0.run_unchecked(&args, "").await?;
        if run.ending.code() == Some(1) && !run.output.is_empty() {
            return Ok(Err(run.output.split_terminator('\0').skip(1).map(Into::into).collect()));
        }
        Ok(Ok(self.0.checked_output(&args, run)?.trim_end_matches('\0').into()))
    }

    /// Brings over new commits, and what was staged.
    async fn follow_history(&self, base: &Snapshot, changed: &Snapshot) -> Result<Applied> {
        if changed.head != base.head {
            if !self.may_move(&base.head, &changed.head).await? {
                return Ok(Applied::Uncommitted(changed.head.commit.clone().unwrap_or_default()));
            }
            self.set_head(&changed.head).await?;
        }
        if changed.index != base.index {
            let ours = self.index(None).await?.staged;
            let theirs = &changed.index.staged;
            let staged = self.combine(&base.index.staged, &ours, theirs).await?;
            let staged = staged.unwrap_or_else(|_| theirs.clone());
            self.set_index(&Index { staged, ..changed.index.clone() }).await?;
        }
        Ok(Applied::Whole)
    }

    /// Whether moving `HEAD` to `to` would drop no commit that was made here since `from`.
    async fn may_move(&self, from: &Head, to: &Head) -> Result<bool> {
        let now = self.head().await?;
        if now != *from {
            return Ok(now == *to);
        }
        Ok(match &to.branch {
            Some(branch) if to.branch != from.branch => {
                self.0.branch_named(branch.name()).await?.is_some()
                    && self.0.tip(branch).await?.is_none_or(|tip| Some(tip) == to.commit)
            }
            _ => true,
        })
    }
}
