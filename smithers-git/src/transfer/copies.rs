//! Keeping the files that were copied into a worktree from leaving the machine.

use std::path::PathBuf;

use anyhow::{Result, bail};
use smithers_core::engine::Step;

use crate::commit::listing::{lines, unquote};
use crate::repository::Repository;
use crate::staging::{Listing, copied_into, never_committed, worktree_of};

/// What leaves the copies out of a tree, if `repo` has any. It fails if the history of `commits`
/// holds one, as that is sent whole.
pub(super) async fn find_copies(repo: &Repository, commits: &[&str]) -> Result<Option<Listing>> {
    // A remote worker has no run, and so no `<Worktree>`.
    let Some(worktree) = Step::current().and_then(|_| worktree_of(repo)) else { return Ok(None) };
    let copied = copied_into(repo)?;
    if copied.is_empty() {
        return Ok(None);
    }
    let landed = worktree.managed.landed()?;
    if commits.iter().any(|commit| *commit != landed) {
        let mut added = added_files(repo, &landed, commits).await?;
        added.retain(|path| copied.iter().any(|copy| path.starts_with(copy)));
        if let Some(file) = never_committed(repo, added).await?.first() {
            bail!(
                "a step has committed the copied file {file:?}, which must not be sent to a worker; \
                 take it out of the commits of `{}` in `{}`, then resume",
                worktree.managed.branch,
                repo.dir.display()
            );
        }
    }
    Listing::read(repo).await.map(Some)
}

/// The files that any commit after `base`, up to `commits`, has added.
async fn added_files(repo: &Repository, base: &str, commits: &[&str]) -> Result<Vec<PathBuf>> {
    let mut args = vec![
        "log",
        "--format=",
        "--name-only",
        "--diff-filter=A",
        "--diff-merges=separate",
        "--root",
        "--no-renames",
        "--no-show-signature",
        "--ignore-missing",
    ];
    args.extend(commits);
    args.extend(["--not", base, "--"]);
    Ok(lines(repo, &args).await?.iter().map(|name| unquote(name)).collect())
}
