//! Staging all the work in a work tree, but for the files that were copied into it.

use std::path::PathBuf;

use anyhow::Result;
use smithers_core::use_context;

use crate::command::Git;
use crate::commit::listing::{files_of, lines, quote, stage, unquote};
use crate::repository::Repository;
use crate::worktree::EnclosingWorktree;

/// What needs care among the files of the index and the new ones that git does not ignore.
#[derive(Default)]
pub(crate) struct Listing {
    pub has_conflicts: bool,
    pub submodules: Vec<PathBuf>,
    /// Repositories that are no submodules.
    pub nested: Vec<String>,
    /// On disk, but marked in the index so that git does not look at them.
    pub overlooked: Vec<PathBuf>,
    /// Copied in, and no longer ignored or added by force.
    pub copied: Vec<PathBuf>,
}

impl Listing {
    pub async fn read(repo: &Repository) -> Result<Self> {
        let mut listing = Self::default();
        let copied = copied_into(repo)?;
        let args = ["ls-files", "-v", "--stage", "--others", "--exclude-standard"];
        for line in lines(repo, &args).await? {
            let Some((tag, rest)) = line.split_once(' ') else { continue };
            let (fields, name) = rest.split_once('\t').unwrap_or(("", rest));
            let path = unquote(name);
            if copied.iter().any(|copied| path.starts_with(copied)) {
                listing.copied.push(path);
            } else if tag == "?" {
                if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
                    listing.nested.push(path.to_string_lossy().into_owned());
                }
            } else if !fields.ends_with(" 0") {
                listing.has_conflicts = true;
            } else if fields.starts_with("160000 ") {
                listing.submodules.push(path);
            } else if tag != "H" && repo.dir.join(&path).symlink_metadata().is_ok() {
                listing.overlooked.push(path);
            }
        }
        listing.copied = never_committed(repo, listing.copied).await?;
        Ok(listing)
    }

    /// Makes git look at the files that it was told to overlook, whose edits would not be staged.
    pub async fn stop_overlooking(&self, git: &Git) -> Result<()> {
        if self.overlooked.is_empty() {
            return Ok(());
        }
        let paths = path_lines(&self.overlooked);
        for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
            git.run_with_stdin(&["update-index", flag, "--stdin"], &paths).await?;
        }
        Ok(())
    }

    /// Takes the copied files out of `git`'s index, and writes its tree.
    pub async fn write_tree(&self, git: &Git) -> Result<String> {
        if !self.copied.is_empty() {
            let removed: Vec<_> = self.copied.iter().map(|path| (path.clone(), None)).collect();
            stage(git, &removed).await?;
        }
        git.run(&["write-tree"]).await
    }
}

/// Paths as git reads them from standard input without `-z`.
pub(crate) fn path_lines(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| format!("{}\n", quote(path))).collect()
}

/// The `<Worktree>` around the current step, if `repo` is its work tree.
pub(crate) fn worktree_of(repo: &Repository) -> Option<EnclosingWorktree> {
    use_context::<EnclosingWorktree>().filter(|worktree| worktree.managed.path == repo.dir)
}

/// The ignored files and folders that were copied into `repo`.
pub(crate) fn copied_into(repo: &Repository) -> Result<Vec<PathBuf>> {
    let Some(worktree) = worktree_of(repo) else { return Ok(Vec::new()) };
    Ok(worktree.managed.copied()?.into_iter().map(PathBuf::from).collect())
}

/// Those of `paths` that neither the base nor the target has. One that the user has committed since
/// it was copied is a file like any other.
pub(crate) async fn never_committed(
    repo: &Repository,
    mut paths: Vec<PathBuf>,
) -> Result<Vec<PathBuf>> {
    let Some(worktree) = worktree_of(repo).filter(|_| !paths.is_empty()) else { return Ok(paths) };
    let mut commits = vec![worktree.managed.landed()?];
    if let Some(target) = &worktree.target {
        commits.extend(repo.tip(target).await?);
    }
    for commit in commits {
        let files = files_of(repo, Some(&commit)).await?;
        paths.retain(|path| !files.contains_key(path));
    }
    Ok(paths)
}
