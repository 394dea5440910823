//! Reading entries from a checkpoint, and making a checkpoint that has other ones.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::three_way::Histories;
use crate::checkpoint::Checkpoint;
use crate::diff::Entry;
use crate::scratch_index::ScratchIndex;
use crate::store::Store;

/// `None` stands for no file.
pub(super) type Entries = BTreeMap<PathBuf, Option<Entry>>;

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
        let index = ScratchIndex::of_tree(self, &checkpoint.tree).await?;
        index.set(edits.iter().map(|(path, entry)| (&**path, entry.as_ref())).collect()).await?;
        Ok(Checkpoint { tree: index.write_tree().await?, ..checkpoint.clone() })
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
