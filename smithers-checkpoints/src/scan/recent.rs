//! Telling whether anything that a scan would see has been written since some time.
//!
//! Whatever writes, renames or deletes a file moves the change time of that file or of its folder,
//! and nothing moves one back. This stores nothing, so it may run in the middle of a step.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Scanner;
use super::folders::list;
use super::listing::Cache;
use super::stamp::{Now, Stamp};

impl Scanner {
    pub async fn may_have_changed_since(&mut self, time: SystemTime) -> bool {
        let Some(mut cache) = self.cache.take() else { return true };
        let time = Now::at(time);
        let large_folders = self.large_folders.clone();
        let forced: Vec<_> = self.forced.paths().map(|path| self.root.join(path)).collect();
        let look = move |cache: &mut Cache, root: &Path| {
            // One that the last scan found missing may be back, in a folder that no walk enters.
            forced.iter().any(|path| Stamp::at(path).is_ok_and(|stamp| !stamp.has_settled(time)))
                || finds_change(cache, root, &large_folders, time)
        };
        let Ok(has_changed) = cache.with(&self.root, look).await else { return true };
        self.cache = Some(cache);
        has_changed
    }
}

/// A name that is new since the last scan counts, although a rule may ignore it.
fn finds_change(cache: &Cache, root: &Path, large_folders: &[PathBuf], time: Now) -> bool {
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let children = match list(root, &folder) {
            Ok((stamp, children)) if stamp.has_settled(time) => children,
            // No checkpoint holds what is in it.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => continue,
            _ => return true,
        };
        for child in children {
            let path = &child.path;
            let is_indexed = cache.indexed.contains(path) || cache.indexed.contains_folder(path);
            let is_left_out = cache.left_out.contains(path) || large_folders.contains(path);
            if is_left_out || (cache.folders.is_ignored(&child) && !is_indexed) {
                continue;
            }
            if child.is_folder {
                folders.push(child.path);
            } else if !Stamp::at(&root.join(path)).is_ok_and(|stamp| stamp.has_settled(time)) {
                return true;
            }
        }
    }
    false
}
