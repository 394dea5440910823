//! What a worktree's branch starts from.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use smithers_core::Halt;
use smithers_core::engine::Step;

use super::first_value;
use crate::facts;
use crate::repository::{Branch, Repository};

#[derive(Serialize, Deserialize)]
pub(crate) enum Base {
    Branch(Branch),
    Revision(String),
}

impl Base {
    pub(super) async fn choose(
        step: &Step,
        parent: &Repository,
        given: Option<String>,
    ) -> Result<Self, Halt> {
        let Some(name) = given else { return Self::default_in(step, parent).await };
        Ok(match parent.branch_named(&name).await? {
            Some(branch) if parent.tip(&branch).await?.is_some() => Self::Branch(branch),
            _ => Self::Revision(name),
        })
    }

    async fn default_in(step: &Step, parent: &Repository) -> Result<Self, Halt> {
        let fact = facts::default_base(&parent.dir);
        if let Some(first) = step.recall_shared(fact.clone())? {
            return Ok(first);
        }
        let head = parent.head().await?;
        let current = parent.branch().await?.map_or(Self::Revision(head), Self::Branch);
        first_value(step, fact, current)
    }

    pub(super) async fn commit(&self, parent: &Repository) -> Result<String> {
        let (name, commit) = match self {
            Self::Branch(branch) => (branch.name(), parent.tip(branch).await?),
            Self::Revision(name) => (name.as_str(), parent.resolve(name).await?),
        };
        let Some(commit) = commit else {
            bail!(
                "the base {name:?} is no branch, tag or commit; create or fetch it, or correct `base`"
            )
        };
        Ok(commit)
    }

    pub(super) fn branch(&self) -> Option<&Branch> {
        if let Self::Branch(branch) = self { Some(branch) } else { None }
    }
}
