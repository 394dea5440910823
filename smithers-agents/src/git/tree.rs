//! A work tree of a repository, and questions about it that change nothing.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::command::Git;

/// A work tree, which runs git at its top.
#[derive(Clone)]
pub(super) struct Tree {
    pub git: Git,
    /// Holds this work tree's index and `HEAD`.
    pub git_dir: PathBuf,
    /// Holds what all work trees share.
    pub common_dir: PathBuf,
}

impl Deref for Tree {
    type Target = Git;

    fn deref(&self) -> &Git {
        &self.git
    }
}

impl Tree {
    /// The work tree that `git` runs in, if there is one.
    pub async fn find(git: Git) -> Result<Option<Self>> {
        let args = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
        ];
        let run = git.attempt(&args, "").await?;
        if run.stderr.contains("not a git repository") {
            return Ok(None);
        }
        let paths: Vec<_> = git.output(&args, run)?.lines().map(PathBuf::from).collect();
        let [dir, git_dir, common_dir] = <[_; 3]>::try_from(paths).ok().context(
            "git did not name the repository; it takes git 2.34 and a path with no line break",
        )?;
        Ok(Some(Self { git: Git { dir, ..git }, git_dir, common_dir }))
    }

    /// The commit that `revision` names.
    pub async fn resolve(&self, revision: &str) -> Result<Option<String>> {
        let commit = format!("{revision}^{{commit}}");
        self.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", &commit]).await
    }

    /// Git with a copy of the index, which lasts as long as the folder.
    pub fn with_scratch_index(&self) -> Result<(Git, TempDir)> {
        let folder = TempDir::with_prefix("smithers-")?;
        let (index, copy) = (self.git_dir.join("index"), folder.path().join("index"));
        if let Ok(metadata) = index.metadata() {
            fs::copy(&index, &copy)?;
            // Git rereads the files that are as new as the index, so the copy must not look newer.
            File::open(&copy)?.set_modified(metadata.modified()?)?;
        }
        let env = self.env.clone().set("GIT_INDEX_FILE", text(&copy)?);
        Ok((Git { env, ..self.git.clone() }, folder))
    }
}

/// A path as an argument.
pub(super) fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("`{}` is not UTF-8; rename it", path.display()))
}
