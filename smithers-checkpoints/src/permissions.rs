//! Which files and folders were not for everyone to read. A tree does not say, and one that was
//! deleted must not come back open to all.
//!
//! Each directory has a file of records that end in NUL. The first is the directory's path. Each of
//! the others is two octal digits, for the permissions of the group and of others, and a path.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use smithers_db::engine::stable_hash;

use crate::git::{items, path_of};
use crate::store::Store;

const READ_BY_ALL: u32 = 0o044;
const NOT_THE_OWNERS: u32 = 0o077;

/// Private paths that one scan has seen.
#[derive(Default)]
pub(crate) struct Modes(Vec<(PathBuf, u32)>);

impl Modes {
    pub fn note(&mut self, path: PathBuf, mode: u32) {
        if mode & READ_BY_ALL != READ_BY_ALL && !path.as_os_str().is_empty() {
            self.0.push((path, mode & NOT_THE_OWNERS));
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

/// The narrowest permissions that each private path of one directory has been seen with.
pub(crate) struct PrivatePaths {
    root: PathBuf,
    file: PathBuf,
    known: HashMap<PathBuf, u32>,
    is_loaded: bool,
}

impl PrivatePaths {
    /// It reads nothing yet.
    pub fn of(store: &Store, root: &Path) -> Self {
        let name = format!("permissions/{:016x}", stable_hash(&root.to_string_lossy()));
        let file = store.dir().join(name);
        Self { root: root.to_owned(), file, known: HashMap::new(), is_loaded: false }
    }

    pub fn load(&mut self) -> Result<()> {
        let records = match fs::read(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read `{}`", self.file.display()))?,
        };
        for (path, mode) in items(&records).filter_map(parse) {
            self.narrow(path, mode);
        }
        self.is_loaded = true;
        Ok(())
    }

    /// Says whether that is news.
    fn narrow(&mut self, path: PathBuf, mode: u32) -> bool {
        let known = self.known.entry(path).or_insert(NOT_THE_OWNERS);
        let before = *known;
        *known &= mode;
        *known != before
    }

    pub fn add(&mut self, modes: Modes) -> Result<()> {
        if !modes.0.is_empty() && !self.is_loaded {
            self.load()?;
        }
        let mut records = Vec::new();
        if self.known.is_empty() {
            records.extend(self.root.as_os_str().as_encoded_bytes());
        }
        // This also ends a record that a kill cut short.
        records.push(0);
        let header = records.len();
        for (path, mode) in modes.0 {
            if self.narrow(path.clone(), mode) {
                records.extend(format!("{mode:02o}").bytes());
                records.extend(path.as_os_str().as_encoded_bytes());
                records.push(0);
            }
        }
        if records.len() == header {
            return Ok(());
        }
        let opened = File::options().create(true).append(true).open(&self.file);
        let written = opened.and_then(|mut file| {
            file.write_all(&records)?;
            file.sync_data()
        });
        if written.is_err() {
            self.known.clear();
            self.is_loaded = false;
        }
        written.with_context(|| format!("cannot write `{}`", self.file.display()))
    }

    /// `mode` without the permissions that `path` has been seen to lack.
    pub fn restrict(&self, path: &Path, mode: u32) -> u32 {
        let allowed = self.known.get(path).copied().unwrap_or(NOT_THE_OWNERS);
        mode & (allowed | !NOT_THE_OWNERS)
    }
}

fn parse(record: &[u8]) -> Option<(PathBuf, u32)> {
    let (digits, path) = record.split_at_checked(2)?;
    Some((path_of(path), u32::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?))
}

/// Whether the directory that this file of records belongs to is gone.
pub(crate) fn is_obsolete(file: &Path) -> Result<bool> {
    let records = fs::read(file)?;
    let root = items(&records).next().map(path_of);
    Ok(root.is_none_or(|root| !root.exists()))
}
