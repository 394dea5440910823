//! Asking the store about many objects in one call.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::history::Change;
use crate::store::Store;

impl Store {
    /// Those of `changes` that may have changed the file at `path`. [`diff`](Self::diff) says for sure.
    pub async fn touching<'c>(
        &self,
        changes: &'c [Change],
        path: &Path,
    ) -> Result<Vec<&'c Change>> {
        let path = path.as_os_str().as_encoded_bytes();
        let mut candidates = Vec::new();
        let mut names = Vec::new();
        for change in changes {
            if let Some(after) = change.after.as_ref().filter(|it| it.tree != change.before.tree) {
                candidates.push(change);
                for tree in [&change.before.tree, &after.tree] {
                    names.push([tree.as_bytes(), b":", path].concat());
                }
            }
        }
        // Git takes a name from each line.
        if path.iter().any(u8::is_ascii_control) {
            return Ok(candidates);
        }
        let ids = self.look_up(names).await?;
        let differing =
            candidates.into_iter().zip(ids.chunks(2)).filter(|(_, ids)| ids[0] != ids[1]);
        Ok(differing.map(|(change, _)| change).collect())
    }

    /// The id of the object that each of `names` names, if the store has it.
    pub(crate) async fn look_up(
        &self,
        names: impl IntoIterator<Item = Vec<u8>>,
    ) -> Result<Vec<Option<String>>> {
        let mut input = Vec::new();
        let mut count = 0;
        for name in names {
            input.extend(name);
            input.push(b'\n');
            count += 1;
        }
        if count == 0 {
            return Ok(Vec::new());
        }
        let git =
            self.git()?.args(["cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype)"]);
        let output = git.input(input).run().await?;
        let mut ids = Vec::new();
        for line in String::from_utf8_lossy(&output).lines() {
            let found = line.rsplit_once(' ').filter(|(_, kind)| *kind != "missing");
            ids.push(found.map(|(id, _)| id.to_owned()));
        }
        ensure!(ids.len() == count, "`git cat-file` printed something unexpected");
        Ok(ids)
    }
}
