//! What a confined process may do with each path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::resolve;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
    /// An empty folder or file stands in its place.
    Hidden,
    /// An empty folder stands in its place, and what is written there is lost when the process ends.
    Private,
    /// A link within a private folder.
    Link(PathBuf),
}

/// The access to some paths, which holds for all below them. The rest can only be read.
#[derive(Default)]
pub(super) struct Mounts(BTreeMap<PathBuf, Access>);

impl Mounts {
    /// Each folder comes before what is in it, which is the order in which to mount them.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Access)> {
        self.0.iter().map(|(path, access)| (path.as_path(), access))
    }

    pub fn set(&mut self, path: PathBuf, access: Access) {
        self.0.insert(path, access);
    }

    /// The mount that `path` is on.
    fn nearest(&self, path: &Path) -> Option<(&PathBuf, &Access)> {
        path.ancestors().find_map(|folder| self.0.get_key_value(folder))
    }

    pub fn access(&self, path: &Path) -> &Access {
        self.nearest(path).map_or(&Access::Read, |(_, access)| access)
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        *self.access(path) == Access::Write
    }

    /// Whether `path` itself has been made writable, and not only a folder above it.
    pub fn is_writable_root(&self, path: &Path) -> bool {
        self.0.get(path) == Some(&Access::Write)
    }

    /// The entry of a private folder that holds `path`.
    pub fn private_entry(&self, path: &Path) -> Option<PathBuf> {
        let (folder, Access::Private) = self.nearest(path)? else { return None };
        Some(folder.join(path.strip_prefix(folder).ok()?.components().next()?))
    }

    /// Takes away the right to write to `path`, and says whether there was one.
    pub fn make_read_only(&mut self, path: &Path) -> bool {
        let path = resolve(path);
        if !path.exists() || !self.is_writable(&path) {
            return false;
        }
        self.fix_in_place(&path);
        self.set(path, Access::Read);
        true
    }

    /// Hides `path`, except for what has been mounted below it.
    pub fn hide(&mut self, path: PathBuf) {
        if path.exists() && matches!(self.access(&path), Access::Read | Access::Write) {
            self.fix_in_place(&path);
            self.set(path, Access::Hidden);
        }
    }

    pub fn forget_below(&mut self, path: &Path) {
        self.0.retain(|other, _| other == path || !other.starts_with(path));
    }

    /// Mounts the writable folders above `path` on themselves, as a mount cannot be renamed. A
    /// process could otherwise move one away, and put its own in its place.
    fn fix_in_place(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            if self.0.contains_key(folder) || !self.is_writable(folder) {
                break;
            }
            self.set(folder.to_owned(), Access::Write);
        }
    }
}
