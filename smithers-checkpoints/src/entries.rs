//! Looking files up in a checkpoint.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::checkpoint::Checkpoint;
use crate::diff::Entry;
use crate::git::{items, path_of};
use crate::store::{MISSING, Store};

impl Store {
    /// Every file of a checkpoint. One that is not among them may have been ignored or left out.
    pub async fn files(&self, checkpoint: &Checkpoint) -> Result<BTreeMap<PathBuf, Entry>> {
        let args = ["ls-tree", "-r", "-z", "--end-of-options", &checkpoint.tree];
        let listed = self.git()?.args(args).run().await;
        let listed = listed.context(MISSING)?;
        let entries: Option<_> = items(&listed).map(parse).collect();
        entries.context("`git ls-tree` printed something unexpected")
    }

    /// The paths of those files.
    pub async fn paths(&self, checkpoint: &Checkpoint) -> Result<Vec<PathBuf>> {
        Ok(self.files(checkpoint).await?.into_keys().collect())
    }
}

/// Git prints `MODE TYPE ID`, a tab and the path.
fn parse(item: &[u8]) -> Option<(PathBuf, Entry)> {
    let tab = item.iter().position(|byte| *byte == b'\t')?;
    let fields: Vec<_> = str::from_utf8(&item[..tab]).ok()?.split(' ').collect();
    let [mode, _, id] = fields[..] else { return None };
    let entry = Entry { mode: u32::from_str_radix(mode, 8).ok()?, id: id.to_owned() };
    Some((path_of(&item[tab + 1..]), entry))
}
