//! Copying the state of a work tree to another repository, and taking back what changed there.
//!
//! This is for an executor that runs steps elsewhere. Moving the objects is up to it.

pub(crate) mod apply;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub use self::apply::Applied;
use crate::advance::terminated;
use crate::command::Git;
use crate::commit::merge_heads;
use crate::files::remove_file;
use crate::tree::{Branch, Tree};
use crate::writer::Writer;

/// A work tree at one moment: `HEAD`, a merge in progress, the index, and every file that git does not ignore.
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

    /// One that came from another machine must not give git options in place of ids.
    fn check(&self) -> Result<()> {
        let mut ids = self.commits().into_iter().chain([&*self.files, &*self.index.staged]);
        match ids.find(|id| !id.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            Some(id) => bail!("a snapshot has {id:?} in place of a git id"),
            None => Ok(()),
        }
    }
}

/// A work tree that snapshots are taken of and applied to.
pub struct WorkTree(Tree);

impl WorkTree {
    /// The work tree that `git` runs in, and the path of that directory inside it.
    pub async fn open(git: Git) -> Result<(Self, PathBuf)> {
        let tree = Tree::open(git.clone()).await?;
        let inside = git.dir.canonicalize()?.strip_prefix(&tree.dir)?.to_owned();
        Ok((Self(tree), inside))
    }

    /// Makes a repository in `git`'s empty directory that looks as `snapshot` says, borrowing from the folder `objects`.
    pub async fn create(git: Git, objects: &Path, snapshot: &Snapshot) -> Result<Self> {
        snapshot.check()?;
        git.run(&["init", "--quiet", "--template="]).await?;
        let git_dir = git.dir.join(".git");
        fs::write(git_dir.join("objects/info/alternates"), crate::tree::text(objects)?)?;
        // Should a step remove `.git`, git must not take a repository further up for this one.
        let git = Git { env: git.env.set("GIT_DIR", ".git"), ..git };
        let tree = Self(Tree { git, common_dir: git_dir.clone(), git_dir });
        tree.0.run(&["read-tree", "--reset", "-u", &snapshot.files]).await?;
        tree.set_head(&snapshot.head).await?;
        tree.set_index(&snapshot.index).await?;
        Ok(tree)
    }

    /// Git at its top.
    pub fn git(&self) -> &Git {
        &self.0
    }

    /// Its state now. A file of `earlier` that is still there counts, even if it has come to be ignored.
    pub async fn snapshot(&self, earlier: Option<&Snapshot>) -> Result<Snapshot> {
        // Another step's changes are either whole or absent.
        let _turn = Writer::enter(&self.0).await?;
        let known: Vec<_> = earlier.iter().map(|snapshot| &*snapshot.files).collect();
        let files = self.files(&known).await?.id;
        Ok(Snapshot { head: self.head().await?, index: self.index().await?, files })
    }

    /// Writes a commit whose history holds every object of `snapshot`.
    pub async fn pack(&self, snapshot: &Snapshot) -> Result<String> {
        let staged = wrap(&self.0, &snapshot.index.staged, &snapshot.commits()).await?;
        wrap(&self.0, &snapshot.files, &[&staged]).await
    }

    async fn head(&self) -> Result<Head> {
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

    async fn index(&self) -> Result<Index> {
        let (git, _folder) = self.0.with_scratch_index()?;
        let unmerged = git.list(&["ls-files", "-z", "--unmerged"]).await?;
        if !unmerged.is_empty() {
            let paths = unmerged.iter().filter_map(|entry| Some(entry.split_once('\t')?.1.into()));
            let args = ["update-index", "--force-remove", "-z", "--stdin"];
            git.feed(&args, &terminated(&paths.collect())).await?;
        }
        let merging = merge_heads(&self.0).lines().map(Into::into).collect();
        Ok(Index { staged: git.run(&["write-tree"]).await?, unmerged, merging })
    }

    async fn set_index(&self, Index { staged, unmerged, merging }: &Index) -> Result<()> {
        self.0.run(&["read-tree", "--reset", staged]).await?;
        if !unmerged.is_empty() {
            self.0.feed(&["update-index", "-z", "--index-info"], &terminated(unmerged)).await?;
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
        let mut id = Tree::snapshot(&git).await?;
        let mut ignored = BTreeSet::new();
        for tree in known.iter().filter(|&&tree| tree != id) {
            let missing = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", tree, &id];
            ignored.extend(git.list(&missing).await?.into_iter().filter(|file| self.has(file)));
        }
        if !ignored.is_empty() {
            git.feed(&["update-index", "--add", "-z", "--stdin"], &terminated(&ignored)).await?;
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
pub async fn wrap(git: &Git, tree: &str, parents: &[&str]) -> Result<String> {
    let mut git = git.clone();
    for role in ["AUTHOR", "COMMITTER"] {
        git.env.extend(["NAME", "EMAIL"].map(|part| (format!("GIT_{role}_{part}"), "smithers")));
    }
    let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", "Carry a step's files", tree];
    args.extend(parents.iter().flat_map(|&parent| ["-p", parent]));
    git.run(&args).await
}
