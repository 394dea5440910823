//! Moving the worktree's branch and files, so that a resume can put them back and nothing is lost.

use std::collections::BTreeSet;

use anyhow::Result;
use smithers_core::Halt;

use super::Landing;
use super::history::{BASED_ON, RESTORED};
use crate::causes::quote_paths;
use crate::conflicts::Conflicts;
use crate::draft::{create_commit, merge_heads};
use crate::staging::Listing;
use crate::worktree::{Status, break_stale_locks};
use crate::writer::{PendingChange, Writer};
use crate::{facts, ignored, submodules};

/// Its reflog holds whatever has been cleared from a worktree or its branch.
const SET_ASIDE: &str = "refs/smithers/set-aside";

pub(super) async fn set_aside(writer: &Writer, commit: &str) -> Result<()> {
    let args = ["update-ref", "--create-reflog", SET_ASIDE, commit];
    let change = PendingChange::to_reference(writer, SET_ASIDE);
    writer.run_change(change, writer.run(&args)).await.map(drop)
}

impl Landing<'_> {
    /// Undoes what a kill left, if it came while git, a hook or the check was changing the files.
    pub(super) async fn recover(&self) -> Result<(), Halt> {
        if let Some(commit) = self.restore_point()? {
            self.reset_to(&commit, "a merge that was cut short").await?;
            self.set_restore_point(None).await?;
        }
        Ok(self.put_back()?)
    }

    pub(super) fn put_back(&self) -> Result<()> {
        if let Some(notice) = ignored::put_back(self.repo)? {
            self.step.lasting_notice(notice);
        }
        Ok(())
    }

    fn restore_point(&self) -> Result<Option<String>, Halt> {
        Ok(self.step.recall(facts::restore_point(self.step.generation()))?.flatten())
    }

    /// Records the commit that holds all the work while something else changes the files.
    pub(super) async fn set_restore_point(&self, commit: Option<&str>) -> Result<(), Halt> {
        if self.restore_point()?.as_deref() == commit {
            return Ok(());
        }
        let fact = facts::restore_point(self.step.generation());
        self.step.remember(fact, &commit.map(str::to_owned))?;
        self.step.sync().await
    }

    /// Moves the branch and leaves the files. `reason` goes into the reflog.
    pub(super) async fn move_head(&self, commit: &str, reason: &str) -> Result<()> {
        let writer = Writer::acquire(self.repo).await?;
        let args = ["update-ref", "--create-reflog", "-m", reason, "HEAD", commit];
        writer.change_work_tree(writer.run(&args)).await.map(drop)
    }

    /// Moves the branch to `commit`, and records that the files are `base`'s with the own change.
    pub async fn move_onto(&self, base: &str, commit: &str) -> Result<(), Halt> {
        self.move_head(commit, &format!("{BASED_ON}{base}")).await?;
        // The files of the restore point have the old base.
        self.set_restore_point(None).await?;
        Ok(self.worktree.managed.mark_landed(base)?)
    }

    /// Makes the worktree match `commit`. What differs is saved first, in case a person wrote it.
    ///
    /// It gives the ignored files and folders that it found, which stay.
    pub(super) async fn reset_to(&self, commit: &str, origin: &str) -> Result<BTreeSet<String>> {
        let status = Status::of(self.repo).await?;
        if merge_heads(self.repo).is_empty()
            && status.changed.is_empty()
            && status.head == commit
            && status.branch == self.branch().name()
        {
            return Ok(status.ignored);
        }
        break_stale_locks(self.repo).await?;
        let writer = Writer::acquire(self.repo).await?;
        super::return_to_branch(self.step, &writer, self.branch()).await?;
        let listing = Listing::read(&writer).await?;
        let folder = ignored::keeping_place(self.repo, "set-aside")?;
        for path in listing.submodules.iter().filter(|path| status.has_changed(path)) {
            submodules::set_aside_changes(self.repo, path, &folder).await?;
        }
        if folder.exists() {
            self.step.lasting_notice(format!(
                "what {origin} left in a submodule is set aside in `{}`",
                folder.display()
            ));
        }
        let (scratch, _folder) = writer.with_scratch_index()?;
        // Exit code 1 says that something was left out, such as a file that cannot be read.
        scratch.run_optional(&["add", "--all", "--sparse", "--ignore-errors"]).await?;
        let files = listing.write_tree(&scratch).await?;

        let changed = writer.changed_paths(commit, &files).await?;
        if !changed.is_empty() {
            let saved =
                create_commit(&writer, &files, &[writer.head().await?], "Set aside").await?;
            set_aside(&writer, &saved).await?;
            let names = quote_paths(&changed);
            self.step
                .notice(format!("what {origin} left in {names} is set aside as commit {saved}"));
        }
        let mut git = writer.git.clone();
        git.env = git.env.set("GIT_REFLOG_ACTION", RESTORED);
        let work = async {
            // Staging the files first makes the reset remove new ones too. Unlike `git clean`, this
            // spares those that only the discarded `.gitignore` ignores.
            git.run(&["read-tree", "--reset", &files]).await?;
            git.run(&["reset", "--quiet", "--hard", commit]).await?;
            Conflicts::file(&writer).remove()
        };
        writer.change_work_tree(work).await?;
        Ok(status.ignored)
    }
}
