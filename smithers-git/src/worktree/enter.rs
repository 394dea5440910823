//! Making a worktree, or taking up the one that the execution already has.

use std::fs;

use smithers_core::engine::{Remedy, Step};
use smithers_core::{Halt, use_db};

use super::earlier::{Found, Wish, make_room};
use super::lacks::notice_lacks;
use super::provide::Recipe;
use super::{Base, break_own_locks};
use crate::facts;
use crate::managed::ManagedWorktree;
use crate::remake::Remaking;
use crate::submodules::{self, Moves};

/// One `<Worktree>` on its way to its children.
pub(super) struct Entry<'a> {
    pub step: &'a Step,
    pub owner: &'a str,
    pub base: &'a Base,
    pub recipe: &'a Recipe,
    pub adopt: bool,
}

impl Entry<'_> {
    pub async fn enter(&self, managed: &mut ManagedWorktree) -> Result<(), Halt> {
        if managed.owner()?.as_deref() == Some(self.owner) {
            self.take_up(managed).await?;
        } else {
            // The record will name the owner, which a resume must know as its own.
            self.step.sync().await?;
            self.make(managed).await?;
        }
        self.step.remember(facts::WORKTREE_ENTERED, &true)?;
        fs::create_dir_all(self.recipe.dir_in(managed))?;
        if let Err(error) = notice_lacks(self.step, managed, &self.recipe.subdir).await {
            self.step.notice(format!("cannot tell what the worktree lacks: {error:#}"));
        }
        Ok(())
    }

    async fn take_up(&self, managed: &ManagedWorktree) -> Result<(), Halt> {
        break_own_locks(&managed.repo().await?, &managed.branch).await?;
        self.recipe.provide(self.step, managed, self.base).await
    }

    async fn make(&self, managed: &mut ManagedWorktree) -> Result<(), Halt> {
        let Self { step, base, .. } = self;
        let has_entered = step.recall(facts::WORKTREE_ENTERED)?.is_some();
        let has_work = step.recall_shared(facts::work_on(managed))?.unwrap_or(false);
        let mut wish = if self.adopt { Wish::Adopt } else { Wish::SetAside };
        if has_entered || has_work {
            if let Some(remaking) = Remaking::plan(&use_db(), managed, base.branch()).await? {
                return self.remake(managed, remaking).await;
            }
            self.require_own_branch(managed, has_entered).await?;
            wish = Wish::GoOn;
        }

        match make_room(step, managed, wish, base.branch()).await? {
            Found::Worktree => {
                managed.set_owner(self.owner)?;
                return self.take_up(managed).await;
            }
            Found::Branch { tip } => {
                let mut landed = managed.landed()?;
                // The user may have rebased it.
                if !managed.parent.contains(&tip, &landed).await? {
                    let start = base.commit(&managed.parent).await?;
                    landed = managed.parent.fork_point(&tip, &start).await?.unwrap_or(start);
                }
                managed.reopen(landed).await?;
            }
            Found::Nothing if has_entered => return Err(self.gone(managed)),
            Found::Nothing => {
                if has_work {
                    // The user has merged it.
                    step.remember_shared(facts::work_on(managed), &false)?;
                    step.sync().await?;
                }
                let start = base.commit(&managed.parent).await?;
                managed.create(&start).await?;
            }
        }
        self.make_ready(managed).await?;
        Ok(managed.set_owner(self.owner)?)
    }

    /// Fails unless all the work of the execution's finished steps is on the branch, or has landed.
    async fn require_own_branch(
        &self,
        managed: &ManagedWorktree,
        has_entered: bool,
    ) -> Result<(), Halt> {
        let record = managed.record()?.unwrap_or_default();
        // A worktree that Smithers removed itself has no owner, and has left its branch.
        let has_lost_files = record.owner.is_some() || (has_entered && record.left.is_none());
        if record.holder() != Some(self.owner) || has_lost_files {
            return Err(self.gone(managed));
        }
        let branch = &managed.branch;
        if let Some(tip) = record.left.and_then(|left| left.tip)
            && managed.branch_state().await?.is_none()
            && !managed.has_landed(&tip, self.base.branch()).await?
        {
            return Err(Halt::fail(format!(
                "the branch `{branch}` has been deleted, with what finished steps did there; make \
                 it again at the commit {tip}, or start again with {}",
                self.step.advise(Remedy::Fresh)
            )));
        }
        Ok(())
    }

    async fn remake(&self, managed: &mut ManagedWorktree, remaking: Remaking) -> Result<(), Halt> {
        let target = self.base.branch();
        make_room(self.step, managed, Wish::SetAside, target).await?;
        managed.create(remaking.head()).await?;
        self.make_ready(managed).await?;
        remaking.put_files_back(managed, target).await?;
        Ok(managed.set_owner(self.owner)?)
    }

    /// A worktree that cannot be made ready goes again, so that a resume starts from the base as the
    /// user has mended it.
    async fn make_ready(&self, managed: &ManagedWorktree) -> Result<(), Halt> {
        let ready = async {
            submodules::check_out(managed, Moves::All).await?;
            self.recipe.provide(self.step, managed, self.base).await
        };
        let ready = ready.await;
        if let Err(Halt::Failed(_)) = ready {
            // The resume removes what this cannot.
            _ = managed.remove().await;
        }
        ready
    }

    /// Going on in a new worktree would report work as landed that is no longer there.
    fn gone(&self, managed: &ManagedWorktree) -> Halt {
        Halt::fail(format!(
            "the worktree of `{}` at `{}` is gone, with what finished steps did there, or another \
             execution has taken it over or set it aside; put it back, or start again with {}",
            managed.branch,
            managed.path.display(),
            self.step.advise(Remedy::Fresh)
        ))
    }
}
