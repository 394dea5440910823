//! Writing a list of differences as a patch.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use crate::diff::{Difference, Entry};
use crate::scratch_index::ScratchIndex;
use crate::store::Store;

impl Store {
    /// A patch that `git apply` takes, with binary files and modes.
    pub async fn patch(&self, differences: &[Difference]) -> Result<Vec<u8>> {
        self.write_patch(differences, &["--binary"], true).await
    }

    /// A patch for a person or an agent to read. It only names a binary file.
    pub async fn readable_patch(&self, differences: &[Difference]) -> Result<String> {
        let patch = self.write_patch(differences, &[], false).await?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }

    async fn write_patch(
        &self,
        differences: &[Difference],
        options: &[&str],
        quotes_paths: bool,
    ) -> Result<Vec<u8>> {
        let mut patch = Vec::new();
        for trees in self.trees_of(differences).await? {
            let git = self.git()?.config("core.quotePath", quotes_paths.to_string());
            let git = git.args(["diff-tree", "-r", "--patch", "--no-renames"]);
            patch.extend(git.args(options).args(trees).run().await?);
        }
        Ok(patch)
    }

    /// Pairs of trees that hold only the old and the new side of `differences`.
    pub(crate) async fn trees_of(&self, differences: &[Difference]) -> Result<Vec<[String; 2]>> {
        let mut pairs = Vec::new();
        for batch in batches(differences) {
            let old = batch.iter().filter_map(|it| Some((&*it.path, it.old.as_ref()?)));
            let new = batch.iter().filter_map(|it| Some((&*it.path, it.new.as_ref()?)));
            let (old, new) =
                tokio::try_join!(self.tree_with(old.collect()), self.tree_with(new.collect()))?;
            pairs.push([old, new]);
        }
        Ok(pairs)
    }

    async fn tree_with(&self, files: Vec<(&Path, &Entry)>) -> Result<String> {
        let index = ScratchIndex::empty(self)?;
        index.set(files.into_iter().map(|(path, entry)| (path, Some(entry))).collect()).await?;
        index.write_tree().await
    }
}

/// No tree can hold both a file and a path below it. One side of a folded list can, if someone
/// turned the file into a folder between two steps. Any other list is one batch.
fn batches(differences: &[Difference]) -> Vec<Vec<&Difference>> {
    let mut sorted: Vec<_> = differences.iter().collect();
    sorted.sort_by_key(|difference| &difference.path);

    let mut batches = Vec::new();
    let mut batch = Vec::new();
    let mut old_files = HashSet::new();
    let mut new_files = HashSet::new();
    for difference in sorted {
        let path = difference.path.as_path();
        let is_below = |files: &HashSet<&Path>| path.ancestors().any(|above| files.contains(above));
        if (difference.old.is_some() && is_below(&old_files))
            || (difference.new.is_some() && is_below(&new_files))
        {
            batches.push(std::mem::take(&mut batch));
            old_files.clear();
            new_files.clear();
        }
        if difference.old.is_some() {
            old_files.insert(path);
        }
        if difference.new.is_some() {
            new_files.insert(path);
        }
        batch.push(difference);
    }
    if !batch.is_empty() {
        batches.push(batch);
    }
    batches
}
