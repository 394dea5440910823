//! An index for one job, from which a tree is made or files are written out.

use std::path::Path;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::diff::Entry;
use crate::full_disk::is_disk_full;
use crate::git::Git;
use crate::store::{MISSING, Store};

/// It is deleted with this value.
pub(crate) struct ScratchIndex<'s> {
    store: &'s Store,
    folder: TempDir,
}

impl<'s> ScratchIndex<'s> {
    pub fn empty(store: &'s Store) -> Result<Self> {
        Ok(Self { store, folder: TempDir::new_in(store.scratch())? })
    }

    pub async fn of_tree(store: &'s Store, tree: &str) -> Result<Self> {
        let index = Self::empty(store)?;
        index.git()?.args(["read-tree", "--end-of-options", tree]).run().await.context(MISSING)?;
        Ok(index)
    }

    fn git(&self) -> Result<Git> {
        Ok(self.used_by(self.store.git()?))
    }

    pub fn git_with_work_tree(&self, root: &Path) -> Result<Git> {
        Ok(self.used_by(self.store.git_with_work_tree(root)?))
    }

    fn used_by(&self, git: Git) -> Git {
        git.env("GIT_INDEX_FILE", self.folder.path().join("index"))
    }

    /// Puts these entries in it, and removes the paths that have none.
    pub async fn set(&self, entries: Vec<(&Path, Option<&Entry>)>) -> Result<()> {
        let mut input = Vec::new();
        for (path, entry) in entries {
            let header = match entry {
                Some(Entry { mode, id }) => format!("{mode:o} {id}\t"),
                None => format!("0 {:040}\t", 0),
            };
            input.extend(header.bytes());
            input.extend(path.as_os_str().as_encoded_bytes());
            input.push(0);
        }
        self.git()?.args(["update-index", "-z", "--index-info"]).input(input).run().await.map(drop)
    }

    pub async fn write_tree(&self) -> Result<String> {
        self.git()?.args(["write-tree"]).line().await.context(MISSING)
    }

    /// Writes all its files below `folder`.
    pub async fn write_files(&self, folder: &Path) -> Result<()> {
        let written =
            self.git_with_work_tree(folder)?.args(["checkout-index", "--all"]).run().await;
        match written {
            Ok(_) => Ok(()),
            Err(_) if is_disk_full(folder) => {
                bail!("the disk is full; free some space and try again")
            }
            Err(error) => Err(error.context(format!("the files cannot be written, or {MISSING}"))),
        }
    }
}
