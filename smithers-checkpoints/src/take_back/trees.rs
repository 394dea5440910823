//! Reading entries from a checkpoint, and making a checkpoint that has other ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::three_way::Histories;
use crate::checkpoint::Checkpoint;
use crate::diff::Entry;
use crate::git::Git;
use crate::store::Store;

pub(super) const MISSING: &str = "a checkpoint is missing from the store, or is damaged";

/// `None` stands for no file.
pub(super) type Entries = BTreeMap<PathBuf, Option<Entry>>;

/// An index for one job, which is deleted with this value.
pub(super) struct ScratchIndex(TempDir);

impl ScratchIndex {
    pub fn new(store: &Store) -> Result<Self> {
        Ok(Self(TempDir::new_in(store.scratch())?))
    }

    pub fn used_by(&self, git: Git) -> Git {
        git.env("GIT_INDEX_FILE", self.0.path().join("index"))
    }

    pub async fn set(&self, store: &Store, entries: &Entries) -> Result<()> {
        let mut input = Vec::new();
        for (path, entry) in entries {
            push_entry(&mut input, path, entry.as_ref());
        }
        let git = self.used_by(store.git()?).args(["update-index", "-z", "--index-info"]);
        git.input(input).run().await.map(drop)
    }
}

fn push_entry(input: &mut Vec<u8>, path: &Path, entry: Option<&Entry>) {
    let header = match entry {
        Some(Entry { mode, id }) => format!("{mode:o} {id}\t"),
        None => format!("0 {:040}\t", 0),
    };
    input.extend(header.bytes());
    input.extend(path.as_os_str().as_encoded_bytes());
    input.push(0);
}

impl Store {
    /// What `checkpoint` holds at the paths of `histories`. Those that it lacks are not listed.
    pub(super) async fn entries(
        &self,
        checkpoint: &Checkpoint,
        histories: &Histories,
    ) -> Result<Entries> {
        let mut entries = Entries::new();
        if histories.is_empty() {
            return Ok(entries);
        }
        for (path, entry) in self.files(checkpoint).await? {
            if histories.contains_key(&path) {
                entries.insert(path, Some(entry));
            }
        }
        Ok(entries)
    }

    /// `checkpoint`, with `edits` in place of what it has at their paths.
    pub(super) async fn edited(
        &self,
        checkpoint: &Checkpoint,
        edits: &Entries,
    ) -> Result<Checkpoint> {
        if edits.is_empty() {
            return Ok(checkpoint.clone());
        }
        let index = ScratchIndex::new(self)?;
        let read = index.used_by(self.git()?).args(["read-tree", "--end-of-options"]);
        read.args([&checkpoint.tree]).run().await.context(MISSING)?;
        index.set(self, edits).await?;
        let tree = index.used_by(self.git()?).args(["write-tree"]).line().await.context(MISSING)?;
        Ok(Checkpoint { tree, ..checkpoint.clone() })
    }

    /// Stores the content of a file, and gives its id.
    pub(super) async fn write(&self, content: Vec<u8>) -> Result<String> {
        self.git()?.args(["hash-object", "-w", "--stdin"]).input(content).line().await
    }

    /// The id that this content would have. It is not stored, as it may be an ignored secret.
    pub(super) async fn id_of(&self, content: Vec<u8>) -> Result<String> {
        self.git()?.args(["hash-object", "--stdin"]).input(content).line().await
    }
}
