//! Matching paths against patterns, by git's own rules for a `.gitignore`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::checkpoint::Checkpoint;
use crate::git::{Git, items, path_of};
use crate::store::Store;

impl Store {
    /// The path of every file of a checkpoint.
    pub async fn paths(&self, checkpoint: &Checkpoint) -> Result<Vec<PathBuf>> {
        let listed = self.git()?.args([
            "ls-tree",
            "-r",
            "-z",
            "--name-only",
            "--end-of-options",
            &checkpoint.tree,
        ]);
        Ok(items(&listed.run().await?).map(path_of).collect())
    }

    /// Those of `paths` that `patterns` would ignore as a `.gitignore` in `folder`.
    pub async fn matching(
        &self,
        folder: &Path,
        patterns: &[String],
        paths: &[PathBuf],
    ) -> Result<HashSet<PathBuf>> {
        if paths.is_empty() {
            return Ok(HashSet::new());
        }
        let rules = TempDir::new_in(self.scratch())?;
        fs::create_dir_all(rules.path().join(folder))?;
        // Git matches nothing to `./tests`, which users do write.
        let anchored = |pattern: &String| {
            pattern.strip_prefix("./").map_or(pattern.clone(), |rest| format!("/{rest}"))
        };
        let text = patterns.iter().map(anchored).collect::<Vec<_>>().join("\n");
        fs::write(rules.path().join(folder).join(".gitignore"), text)?;
        check_ignore(self.git_with_work_tree(rules.path())?, paths).await
    }
}

/// Those of `paths` that the rules in `git`'s work tree ignore. They need not exist.
pub(crate) async fn check_ignore(git: Git, paths: &[impl AsRef<Path>]) -> Result<HashSet<PathBuf>> {
    // With `./` in front, git does not take a name that begins with a colon for a pattern.
    let paths = paths.iter().map(|path| Path::new(".").join(path));
    let check = git.args(["check-ignore", "--no-index", "-z", "--stdin"]).input_paths(paths);
    let ignored = check.run_allowing(&[0, 1]).await?.stdout;
    Ok(items(&ignored).filter_map(|path| path.strip_prefix(b"./")).map(path_of).collect())
}
