//! Copying the state of a work tree to another repository, and taking back what changed there.
//!
//! This is for an executor that runs steps elsewhere. Moving the objects is up to it.

pub(crate) mod apply;
mod copies;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub use self::apply::Applied;
use self::copies::find_copies;
use crate::command::{Git, nul_terminated};
use crate::draft::merge_heads;
use crate::files::remove_file;
use crate::repository::{Branch, Repository, path_arg};
use crate::staging::Listing;
use crate::writer::Writer;

/// A work tree at one moment: `HEAD`, a merge in progress, the index, and every file that git does
/// not ignore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    head: Head,
    index: Index,
    files: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Head {
    commit: Option<String>,
    branch: Option<Branch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Index {
    /// The tree of the entries that have no conflict.
    staged: String,
    /// The others, as `git ls-files` prints them.
    unmerged: BTreeSet<String>,
    /// The commits that are being merged in.
    merging: Vec<String>,
}

impl Snapshot {
    fn commits(&self) -> Vec<&str> {
        self.head.commit.iter().chain(&self.index.merging).map(String::as_str).collect()
    }

    /// Refuses ids that are not hexadecimal. They come from another machine, and git could take one
    /// for an option.
    fn check(&self) -> Result<()> {
        let mut ids = self.commits().into_iter().chain([&*self.files, &*self.index.staged]);
        match ids.find(|id| !id.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            Some(id) => bail!("a snapshot has {id:?} in place of a git id"),
            None => Ok(()),
        }
    }
}

/// A work tree that snapshots are taken of and applied to.
pub struct TransferTree(Repository);

impl TransferTree {
    /// The work tree that `git` runs in, and the path of that directory inside it.
    pub async fn open(git: Git) -> Result<(Self, PathBuf)> {
        let repo = Repository::open(git.clone()).await?;
        let subdir = git.dir.canonicalize()?.strip_prefix(&repo.dir)?.to_owned();
        Ok((Self(repo), subdir))
    }

    /// Makes a repository in `git`'s empty directory that looks as `snapshot` says, reading its
    /// objects from the folder `objects`.
    pub async fn create(git: Git, objects: &Path, snapshot: &Snapshot) -> Result<Self> {
        snapshot.check()?;
        git.run(&["init", "--quiet", "--template="]).await?;
        let git_dir = git.dir.join(".git");
        fs::write(git_dir.join("objects/info/alternates"), path_arg(objects)?)?;
        // Should a step remove `.git`, git must not take a repository further up for this one.
        let git = Git { env: git.env.set("GIT_DIR", ".git"), ..git };
        let tree = Self(Repository { git, common_dir: git_dir.clone(), git_dir });
        tree.0.run(&["read-tree", "--reset", "-u", &snapshot.files]).await?;
        tree.set_head(&snapshot.head).await?;
        tree.set_index(&snapshot.index).await?;
        Ok(tree)
    }

    /// Git in the top folder of the work tree.
    pub fn git(&self) -> &Git {
        &self.0
    }

    /// Its state now. A file of `earlier` that is still there counts, even if it has come to be
    /// ignored. One that `<Worktree copy>` brought never does.
    pub async fn snapshot(&self, earlier: Option<&Snapshot>) -> Result<Snapshot> {
        // The lock keeps this from seeing half of what another step is applying.
        let _lock = Writer::acquire(&self.0).await?;
        let known: Vec<_> = earlier.iter().map(|snapshot| &*snapshot.files).collect();
        let head = self.head().await?;
        let merging = merge_heads(&self.0);
        let commits: Vec<_> = head.commit.as_deref().into_iter().chain(merging.lines()).collect();
        let copies = find_copies(&self.0, &commits).await?;
        let mut files = self.files(&known).await?;
        if let Some(listing) = copies.as_ref().filter(|listing| !listing.copied.is_empty()) {
            files.id = listing.write_tree(&files.git).await?;
        }
        Ok(Snapshot { head, index: self.index(copies.as_ref()).await?, files: files.id })
    }

    /// Writes a commit whose history holds every object of `snapshot`.
    pub async fn pack(&self, snapshot: &Snapshot) -> Result<String> {
        let staged = carrier_commit(&self.0, &snapshot.index.staged, &snapshot.commits()).await?;
        carrier_commit(&self.0, &snapshot.files, &[&staged]).await
    }

    async fn head(&self) -> Result<Head> {
        // One process does for both, unless the branch has no commit or a tag is called `HEAD`.
        let args = ["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"];
        let run = self.0.run_unchecked(&args, "").await?;
        if run.ending.success()
            && let [commit, name, "--"] = run.output.lines().collect::<Vec<_>>()[..]
        {
            return Ok(Head { commit: Some(commit.into()), branch: Branch::of_reference(name) });
        }
        Ok(Head { commit: self.0.resolve("HEAD").await?, branch: self.0.branch().await? })
    }

    async fn set_head(&self, Head { commit, branch }: &Head) -> Result<()> {
        let reference = branch.as_ref().map_or_else(|| "HEAD".into(), Branch::reference);
        if let Some(commit) = commit {
            let args = ["update-ref", "--no-deref", "-m", "smithers: remote", &reference, commit];
            self.0.run(&args).await?;
        }
        if branch.is_some() {
            self.0.run(&["symbolic-ref", "HEAD", &reference]).await?;
        }
        Ok(())
    }

    /// It lacks the copied files that `listing` has found.
    async fn index(&self, listing: Option<&Listing>) -> Result<Index> {
        let (git, _folder) = self.0.with_scratch_index()?;
        let mut unmerged = BTreeSet::new();
        if listing.is_none_or(|listing| listing.has_conflicts) {
            unmerged = git.list(&["ls-files", "-z", "--unmerged"]).await?;
        }
        if !unmerged.is_empty() {
            let paths = unmerged.iter().filter_map(|entry| Some(entry.split_once('\t')?.1.into()));
            let args = ["update-index", "--force-remove", "-z", "--stdin"];
            git.run_with_stdin(&args, &nul_terminated(&paths.collect())).await?;
        }
        let merging = merge_heads(&self.0).lines().map(Into::into).collect();
        let staged = match listing {
            Some(listing) => listing.write_tree(&git).await?,
            None => git.run(&["write-tree"]).await?,
        };
        Ok(Index { staged, unmerged, merging })
    }

    async fn set_index(&self, Index { staged, unmerged, merging }: &Index) -> Result<()> {
        self.0.run(&["read-tree", "--reset", staged]).await?;
        if !unmerged.is_empty() {
            self.0
                .run_with_stdin(&["update-index", "-z", "--index-info"], &nul_terminated(unmerged))
                .await?;
        }
        let merge_head = self.0.git_dir.join("MERGE_HEAD");
        if merging.is_empty() {
            return remove_file(&merge_head);
        }
        fs::write(&merge_head, merging.join("\n") + "\n")
            .with_context(|| format!("could not write `{}`", merge_head.display()))
    }

    /// The files that git does not ignore, and those that any of the trees `known` has.
    async fn files(&self, known: &[&str]) -> Result<Files> {
        let (git, _folder) = self.0.with_scratch_index()?;
        let mut id = Repository::snapshot(&git).await?;
        let mut ignored = BTreeSet::new();
        for tree in known.iter().filter(|&&tree| tree != id) {
            let missing = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", tree, &id];
            for file in git.list(&missing).await? {
                if self.has(&file) {
                    ignored.insert(file);
                }
            }
        }
        if !ignored.is_empty() {
            git.run_with_stdin(
                &["update-index", "--add", "-z", "--stdin"],
                &nul_terminated(&ignored),
            )
            .await?;
            id = git.run(&["write-tree"]).await?;
        }
        Ok(Files { id, git, _folder })
    }

    /// Whether `file` is there, and not by way of a link to a folder.
    fn has(&self, file: &str) -> bool {
        let path = self.0.dir.join(file);
        path.symlink_metadata().is_ok_and(|found| !found.is_dir())
            && path.parent().is_some_and(|up| up.canonicalize().is_ok_and(|real| real == up))
    }
}

/// A tree of the files as they are, and git with a scratch index that lists them.
struct Files {
    id: String,
    git: Git,
    _folder: TempDir,
}

/// Writes a commit of `tree` that only carries objects, and so needs no identity of the user's.
pub async fn carrier_commit(git: &Git, tree: &str, parents: &[&str]) -> Result<String> {
    let mut git = git.clone();
    for role in ["AUTHOR", "COMMITTER"] {
        git.env.extend(["NAME", "EMAIL"].map(|part| (format!("GIT_{role}_{part}"), "smithers")));
    }
    let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", "Carry a step's files", tree];
    for &parent in parents {
        args.extend(["-p", parent]);
    }
    git.run(&args).await
}
