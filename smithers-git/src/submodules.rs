//! A worktree's submodules. Each is a clone of the main checkout's, so none needs the network, and
//! nothing that a step does in one reaches the user's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::command::Git;
use crate::files::{create_folder_of, remove_folder};
use crate::managed::ManagedWorktree;
use crate::repository::path_arg;
use crate::worktree::{Status, staging_path};

/// In a submodule, the commit at which it last agreed with the index.
const GIVEN_COMMIT: &str = ".git/smithers-commit";

/// One submodule of a worktree, and the same one in the main checkout.
struct Submodule {
    path: String,
    /// The commit that the index gives it.
    commit: String,
    own: Git,
    main: Git,
}

/// What the submodules of a worktree hold.
#[derive(Default)]
pub(crate) struct Inspection {
    /// Whether any has files or commits that would be lost with it.
    pub hold_work: bool,
    /// Their ignored files, from the top of the worktree.
    pub ignored: BTreeSet<String>,
}

/// Which submodules are to follow the index. One that holds work never does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moves {
    All,
    /// One that a step has put at another commit stays there, as that is the step's change.
    Untouched,
}

/// Checks out the submodules that the main checkout has, at the commits in the worktree's index.
pub(crate) async fn check_out(managed: &ManagedWorktree, moves: Moves) -> Result<()> {
    let repo = managed.repo().await?;
    check_out_in(&repo, &managed.main.dir, &staging_path(&managed.path), moves).await
}

async fn check_out_in(git: &Git, main: &Path, staging: &Path, moves: Moves) -> Result<()> {
    for submodule in list(git, main).await? {
        if !is_repository(&submodule.main) {
            continue;
        }
        if is_repository(&submodule.own) {
            let status = Status::of(&submodule.own).await?;
            let given = fs::read_to_string(submodule.own.dir.join(GIVEN_COMMIT));
            let may_move = moves == Moves::All || given.is_ok_and(|given| given == status.head);
            if status.head == submodule.commit {
                submodule.note_given(&submodule.own);
            } else if may_move && !submodule.holds_work(&status).await? {
                submodule.switch(&submodule.own).await?;
            }
        } else if is_empty(&submodule.own.dir) {
            submodule.clone_through(staging).await?;
        } else {
            continue;
        }
        Box::pin(check_out_in(&submodule.own, &submodule.main.dir, staging, moves)).await?;
    }
    Ok(())
}

pub(crate) async fn inspect(git: &Git, main: &Path) -> Result<Inspection> {
    let mut inspection = Inspection::default();
    for submodule in list(git, main).await? {
        if !is_repository(&submodule.own) {
            // Git does not look into the folder of a submodule that is not checked out.
            inspection.hold_work |= submodule.own.dir.exists() && !is_empty(&submodule.own.dir);
            continue;
        }
        let status = Status::of_all_files(&submodule.own).await?;
        let nested = Box::pin(inspect(&submodule.own, &submodule.main.dir)).await?;
        inspection.hold_work |= nested.hold_work || submodule.holds_work(&status).await?;
        for path in status.ignored.iter().chain(&nested.ignored) {
            inspection.ignored.insert(format!("{}/{path}", submodule.path));
        }
    }
    Ok(inspection)
}

/// Undoes the changes to the files of the submodule at `path`. What was written there is moved to
/// the same path below `folder`.
pub(crate) async fn set_aside_changes(git: &Git, path: &Path, folder: &Path) -> Result<()> {
    let own = Git { dir: git.dir.join(path), ..git.clone() };
    if !is_repository(&own) {
        return Ok(());
    }
    let folder = folder.join(path);
    let changed = Status::of(&own).await?.changed;
    for name in &changed {
        let file = Path::new(name.trim_end_matches('/'));
        let (from, to) = (own.dir.join(file), folder.join(file));
        // Git ends the name of a repository that is no submodule with `/`.
        if !name.ends_with('/') && from.join(".git").exists() {
            Box::pin(set_aside_changes(&own, file, &folder)).await?;
        } else if from.symlink_metadata().is_ok() {
            create_folder_of(&to)
                .and_then(|_| fs::rename(&from, &to))
                .with_context(|| format!("could not set `{}` aside", from.display()))?;
        }
    }
    if !changed.is_empty() {
        own.run(&["reset", "--quiet", "--hard"]).await?;
    }
    Ok(())
}

async fn list(git: &Git, main: &Path) -> Result<Vec<Submodule>> {
    let mut submodules = Vec::new();
    if !git.dir.join(".gitmodules").exists() {
        return Ok(submodules);
    }
    for entry in git.run(&["ls-files", "--stage", "-z"]).await?.split_terminator('\0') {
        // One with a conflict has no entry of stage 0.
        if let Some(link) = entry.strip_prefix("160000 ")
            && let Some((commit, path)) = link.split_once(" 0\t")
        {
            submodules.push(Submodule {
                path: path.into(),
                commit: commit.into(),
                own: Git { dir: git.dir.join(path), ..git.clone() },
                main: Git { dir: main.join(path), ..git.clone() },
            });
        }
    }
    Ok(submodules)
}

impl Submodule {
    /// Clones it beside the worktree first, so that a kill leaves no half of it inside.
    async fn clone_through(&self, staging: &Path) -> Result<()> {
        remove_folder(staging.to_owned()).await?;
        let clone =
            ["clone", "--quiet", "--no-checkout", "--origin=origin", ".", path_arg(staging)?];
        self.main.run(&clone).await?;
        let staged = Git { dir: staging.to_owned(), ..self.own.clone() };
        // A push from the worktree must not go into the user's checkout.
        match self.main.run_optional(&["config", "--get", "remote.origin.url"]).await? {
            Some(url) => staged.run(&["config", "--", "remote.origin.url", &url]).await?,
            None => staged.run(&["remote", "remove", "origin"]).await?,
        };
        // A clone takes the user's own branches for the remote's, though they may be unpublished.
        let main = path_arg(&self.main.dir)?;
        let remotes = "+refs/remotes/*:refs/remotes/*";
        staged.run(&["fetch", "--quiet", "--prune", "--no-tags", main, remotes]).await?;
        self.switch(&staged).await?;
        fs::rename(staging, &self.own.dir)
            .with_context(|| format!("could not put the submodule {:?} in place", self.path))
    }

    async fn switch(&self, clone: &Git) -> Result<()> {
        let commit = &self.commit;
        if !has_commits(clone, commit).await? {
            ensure!(
                has_commits(&self.main, commit).await?,
                "the submodule `{}` lacks the commit {commit:.12}, which a worktree needs; run \
                 `git submodule update`, or `git fetch` in it, then resume",
                self.main.dir.display()
            );
            clone
                .run(&["fetch", "--quiet", "--no-tags", path_arg(&self.main.dir)?, commit])
                .await?;
        }
        clone.run(&["checkout", "--quiet", "--detach", commit]).await?;
        self.note_given(clone);
        Ok(())
    }

    fn note_given(&self, clone: &Git) {
        // This fails for a submodule that a step checked out, which then counts as touched.
        _ = fs::write(clone.dir.join(GIVEN_COMMIT), &self.commit);
    }

    async fn holds_work(&self, status: &Status) -> Result<bool> {
        if !status.changed.is_empty() || !is_repository(&self.main) {
            return Ok(true);
        }
        // The brackets make the name a pattern, which may match nothing.
        let tips = ["rev-list", "--no-walk", "HEAD", "--branches", "--glob=refs/stas[h]"];
        Ok(!has_commits(&self.main, &self.own.run(&tips).await?).await?)
    }
}

/// `commits` has one on each line.
async fn has_commits(git: &Git, commits: &str) -> Result<bool> {
    let found = git.run_with_stdin(&["cat-file", "--batch-check"], &format!("{commits}\n")).await?;
    Ok(!found.lines().any(|line| line.ends_with(" missing")))
}

fn is_repository(git: &Git) -> bool {
    git.dir.join(".git").exists()
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none())
}
