//! Making the commits that will land, with the repository's hooks and signing.

use std::path::PathBuf;

use anyhow::Result;
use smithers_core::Halt;

use super::copies::committed_copy_error;
use super::history::{OwnCommit, RESTORED};
use super::{Candidate, Landing, Snapshot, UNCOMMITTED, base, rules};
use crate::commit::listing::{files_of, stage};
use crate::draft::{create_commit, create_final_commit};
use crate::file_diff::FileDiff;
use crate::hooks::Approved;
use crate::writer::Writer;

/// A commit to make, on top of the one before.
struct Planned<'c> {
    tree: String,
    message: String,
    /// The branch's commit that it stands for.
    original: Option<&'c OwnCommit>,
}

/// The messages that the worktree's own steps wrote, as one.
pub(super) fn joined_message(commits: &[OwnCommit]) -> Option<String> {
    let messages = commits.iter().map(|commit| commit.message.as_str());
    let own: Vec<_> = messages.filter(|text| !["", UNCOMMITTED].contains(text)).collect();
    (!own.is_empty()).then(|| own.join("\n\n"))
}

impl Landing<'_> {
    /// Makes commits on top of `tip` that end with the files of `combined`, or as hooks change them.
    pub(super) async fn make_commits(
        &self,
        tip: &str,
        combined: Snapshot,
        own: &[OwnCommit],
    ) -> Result<Candidate, Halt> {
        let plans = if self.options.keep_commits && !own.is_empty() {
            self.plan_each(tip, &combined, own).await?
        } else {
            let message = self.options.message.clone().or_else(|| joined_message(own));
            let message = message.unwrap_or_else(|| self.default_message());
            vec![Planned { tree: combined.tree.clone(), message, original: None }]
        };
        let has_hooks = self.hooks.judge_commits();
        if has_hooks {
            self.set_restore_point(Some(&combined.commit)).await?;
        }
        let made = self.commit_each(tip, &combined, &plans).await;
        if has_hooks {
            self.move_head(&combined.commit, RESTORED).await?;
        }
        let made = match made {
            // What a hook has mended before it refused stays, for the next attempt.
            Err(Halt::Failed(failure)) if crate::needs_repair(&failure) => {
                self.set_restore_point(None).await?;
                return Err(Halt::Failed(failure));
            }
            Err(halt) => {
                self.recover().await?;
                return Err(halt);
            }
            Ok(made) => made,
        };

        let mut head = combined.commit;
        if self.options.keep_commits {
            head = made.commit.clone();
            self.move_onto(tip, &head).await?;
        } else if made.tree != combined.tree {
            head = create_commit(self.repo, &made.tree, &[head], UNCOMMITTED).await?;
            self.move_head(&head, "smithers: commit").await?;
        }
        if has_hooks {
            self.set_restore_point(Some(&head)).await?;
            self.reset_to(&head, "a hook").await?;
        }
        if made.tree != combined.tree {
            let change = FileDiff::between(self.repo, tip, &made.tree).await?;
            rules::enforce(self.repo, &change).await?;
            self.refuse_copies(tip, &change).await?;
        }
        Ok(Candidate { commit: made.commit, head })
    }

    fn default_message(&self) -> String {
        self.options.message.clone().unwrap_or_else(|| format!("Land {}", self.branch()))
    }

    /// Applies each commit to the files of the one before, without touching the worktree.
    ///
    /// Where one conflicts with the target, the file is at once as the conflict was resolved.
    async fn plan_each<'c>(
        &self,
        tip: &str,
        combined: &Snapshot,
        own: &'c [OwnCommit],
    ) -> Result<Vec<Planned<'c>>> {
        let repo = self.repo;
        let mut trees = Vec::new();
        if let [earlier @ .., _last] = own
            && !earlier.is_empty()
        {
            let provided = self.provided()?;
            let private = self.private_ids(tip).await?;
            let last_files = files_of(repo, Some(&combined.tree)).await?;
            let mut files = files_of(repo, Some(tip)).await?;
            let (scratch, _folder) = repo.with_scratch_index()?;
            scratch.run(&["read-tree", tip]).await?;
            for commit in earlier {
                let parents: Vec<_> = commit.parents.iter().map(String::as_str).collect();
                let mut staged: Vec<(PathBuf, _)> = Vec::new();
                for diff in FileDiff::of_commits(repo, &[&commit.id], &parents).await? {
                    let last = last_files.get(&diff.path).cloned();
                    let current = files.remove(&diff.path);
                    let is_provided = provided.iter().any(|path| diff.path.starts_with(path));
                    let is_private = diff.new.as_ref().is_some_and(|it| private.contains(&it.id));
                    // The agent did not make the commit of what an earlier attempt found uncommitted.
                    if is_private && !is_provided && commit.message != UNCOMMITTED {
                        return Err(committed_copy_error(&commit.id, diff.path, tip));
                    }
                    let version = if is_provided || is_private || rules::is_ruled(&diff) {
                        last
                    } else {
                        base::merge(repo, &diff.old, &current, &diff.new).await?.unwrap_or(last)
                    };
                    if let Some(entry) = &version {
                        files.insert(diff.path.clone(), entry.clone());
                    }
                    staged.push((diff.path, version));
                }
                stage(&scratch, &staged).await?;
                trees.push(scratch.run(&["write-tree"]).await?);
            }
        }
        trees.push(combined.tree.clone());

        let mut plans = Vec::new();
        for (commit, tree) in own.iter().zip(trees) {
            let message = joined_message(std::slice::from_ref(commit));
            let message = message.unwrap_or_else(|| self.default_message());
            plans.push(Planned { tree, message, original: Some(commit) });
        }
        Ok(plans)
    }

    async fn commit_each(
        &self,
        tip: &str,
        combined: &Snapshot,
        plans: &[Planned<'_>],
    ) -> Result<Snapshot, Halt> {
        let has_hooks = self.hooks.judge_commits();
        // With one commit and no hook, it is known to change something.
        let may_be_empty = has_hooks || plans.len() > 1;
        let tree = if may_be_empty { self.repo.tree_id(tip).await? } else { String::new() };
        let mut made = Snapshot { commit: tip.to_owned(), tree };
        let mut refused = String::new();
        for (index, plan) in plans.iter().enumerate() {
            if plan.tree == made.tree && index + 1 < plans.len() {
                continue;
            }
            // The subject is that of the commit that the hooks accept.
            let message = format!("{}{refused}", plan.message);
            let mut approved = Approved { files: plan.tree.clone(), message };
            if has_hooks {
                if plans.len() > 1 || plan.tree != combined.tree {
                    self.check_out(&plan.tree).await?;
                }
                self.move_head(&made.commit, "smithers: run hooks").await?;
                approved = match self.hooks.before_commit(self.repo, &approved.message).await {
                    // No later edit could mend an earlier commit, so it joins the next one.
                    Err(Halt::Failed(_)) if index + 1 < plans.len() => {
                        let subject = plan.message.lines().next().unwrap_or_default();
                        self.step.notice(format!(
                            "a hook refused the commit \"{subject}\", so it joins the next"
                        ));
                        refused += &format!("\n\n{}", plan.message);
                        continue;
                    }
                    result => result?,
                };
            }
            refused.clear();
            if approved.files != made.tree {
                let commit = self.commit_one(&made.commit, &approved, plan.original).await?;
                made = Snapshot { commit, tree: approved.files };
            }
        }
        Ok(made)
    }

    async fn check_out(&self, tree: &str) -> Result<()> {
        let writer = Writer::acquire(self.repo).await?;
        writer.change_work_tree(writer.run(&["read-tree", "--reset", "-u", tree])).await.map(drop)
    }

    async fn commit_one(
        &self,
        parent: &str,
        approved: &Approved,
        original: Option<&OwnCommit>,
    ) -> Result<String> {
        let Approved { files, message } = approved;
        let mut repo = self.repo.clone();
        if let Some(original) = original {
            let is_same = original.parents == [parent]
                && original.tree == *files
                && original.message == repo.supervision.secrets.redact(message);
            if is_same && (!self.hooks.signs || self.is_signed(&original.id).await?) {
                return Ok(original.id.clone());
            }
            let variables = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"];
            let author = variables.into_iter().zip(&original.author);
            repo.git.env.extend(author.filter(|(_, value)| !value.is_empty()));
        }
        create_final_commit(&repo, files, &[parent], message, self.hooks.signs).await
    }

    async fn is_signed(&self, commit: &str) -> Result<bool> {
        let object = self.repo.run(&["cat-file", "commit", commit]).await?;
        let mut header = object.lines().take_while(|line| !line.is_empty());
        Ok(header.any(|line| line.starts_with("gpgsig")))
    }
}

impl OwnCommit {
    /// One commit in the place of all the branch's own.
    pub fn standing_for(combined: Snapshot, message: String) -> Self {
        let Snapshot { commit: id, tree } = combined;
        Self { id, parents: Vec::new(), tree, author: Default::default(), message }
    }
}
