//! Freeing what no execution needs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use smithers_db::Db;

use crate::permissions::is_obsolete;
use crate::store::Store;

const ID_LENGTH: usize = 40;

/// The folders of a store whose files keep no object alive.
const NAME_NO_OBJECTS: [&str; 5] = ["objects", "indexes", "excludes", "permissions", "scratch"];

/// What [`Store::prune`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pruned {
    /// The database has no store.
    NoStore,
    /// Nothing, as a process has the store open.
    InUse,
    /// It freed what it could.
    Done {
        /// The store's size before.
        bytes_before: u64,
        /// Its size now.
        bytes_after: u64,
    },
}

impl Store {
    /// Frees the checkpoints that nothing in `db` names, and what dead processes left in its store.
    pub async fn prune(db: &Db) -> Result<Pruned> {
        let Some(database) = db.path().filter(|path| Self::exists(path)) else {
            return Ok(Pruned::NoStore);
        };
        let Some(store) = Self::exclusive(database).await? else { return Ok(Pruned::InUse) };
        let failed = || format!("cannot prune the checkpoints at `{}`", store.dir().display());
        let bytes_before = size(store.dir()).with_context(failed)?;
        store.free_unnamed(db).await.with_context(failed)?;
        Ok(Pruned::Done { bytes_before, bytes_after: size(store.dir()).with_context(failed)? })
    }

    /// No object goes until all that stay are on disk in one new pack, so a kill loses none.
    async fn free_unnamed(&self, db: &Db) -> Result<()> {
        for folder in entries(&self.dir().join("scratch"))? {
            if folder != self.scratch() {
                remove(&folder)?;
            }
        }
        // An index may name files that are about to go. The next run makes a new one.
        for index in entries(&self.dir().join("indexes"))? {
            remove(&index)?;
        }
        for records in entries(&self.dir().join("permissions"))? {
            if is_obsolete(&records)? {
                remove(&records)?;
            }
        }

        let packs = self.dir().join("objects/pack");
        fs::create_dir_all(&packs)?;
        let wanted = self.present(self.named_ids(db).await?).await?;
        let mut kept = Vec::new();
        if !wanted.is_empty() {
            let git = self.git()?.config("core.fsync", "all");
            let git = git.args(["pack-objects", "--quiet", "--revs", "--delta-base-offset"]);
            let names = git.args([packs.join("pack")]).input(wanted).line().await?;
            kept.extend(names.lines().map(|name| packs.join(format!("pack-{name}"))));
            fs::File::open(&packs)?.sync_all()?;
        }

        for file in entries(&packs)? {
            if !kept.contains(&file.with_extension("")) {
                remove(&file)?;
            }
        }
        for loose in entries(&self.dir().join("objects"))? {
            if loose != packs {
                remove(&loose)?;
            }
        }
        Ok(())
    }

    /// All that reads as an id in the database's checkpoints and the store's own records. Keeping
    /// too much is harmless, so this needs to know the form of none of them.
    async fn named_ids(&self, db: &Db) -> Result<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        for text in db.checkpoint_texts().await? {
            ids.extend(ids_in(&text));
        }
        for entry in entries(self.dir())? {
            if NAME_NO_OBJECTS.iter().any(|name| entry.ends_with(name)) {
                continue;
            }
            for file in files_below(entry)? {
                ids.extend(ids_in(&String::from_utf8_lossy(&fs::read(file)?)));
            }
        }
        Ok(ids)
    }

    /// Those of `ids` that the store has, a line each. The others are the user's commits, say.
    async fn present(&self, ids: BTreeSet<String>) -> Result<Vec<u8>> {
        let found = self.look_up(ids.into_iter().map(String::into_bytes)).await?;
        Ok(found.into_iter().flatten().flat_map(|id| (id + "\n").into_bytes()).collect())
    }
}

fn ids_in(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|character: char| !character.is_ascii_hexdigit());
    words.filter(|word| word.len() == ID_LENGTH).map(str::to_owned)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// The regular files at or below `path`. It follows no link.
fn files_below(path: PathBuf) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut to_visit = vec![path];
    while let Some(path) = to_visit.pop() {
        let kind = path.symlink_metadata()?.file_type();
        if kind.is_dir() {
            to_visit.extend(entries(&path)?);
        } else if kind.is_file() {
            files.push(path);
        }
    }
    Ok(files)
}

fn size(dir: &Path) -> Result<u64> {
    files_below(dir.to_owned())?.iter().map(|file| Ok(file.metadata()?.len())).sum()
}

fn remove(path: &Path) -> Result<()> {
    let is_folder = path.symlink_metadata()?.is_dir();
    let removed = if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    removed.with_context(|| format!("cannot delete `{}`", path.display()))
}
