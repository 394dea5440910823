//! The locks and notes that Smithers keeps in a repository's git folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use smithers_core::Recordable;
use tempfile::NamedTempFile;
use tokio::sync::oneshot;

use crate::tree::Tree;

impl Tree {
    /// The path of a lock or a note that all work trees share.
    pub fn shared_file(&self, name: &str) -> PathBuf {
        self.common_dir.join("smithers/git").join(name)
    }
}

/// A short, safe file name that is particular to `identity` and reads like `label`.
pub(crate) fn file_name(label: &str, identity: &str) -> String {
    let words = label.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let label: String = words.flat_map(|word| word.chars().chain(['-'])).take(40).collect();
    format!("{label}{:012x}", smithers_db::stable_hash(identity) >> 16)
}

/// Takes a lock that holds across branches and processes until every copy of the file is closed.
pub(crate) async fn lock(path: &Path) -> Result<File> {
    let file = open_lock(path)?;
    if file.try_lock().is_ok() {
        return Ok(file);
    }
    let (sender, locked) = oneshot::channel();
    // The runtime would wait for a blocking task of its own before it let the process exit.
    std::thread::Builder::new().spawn(move || sender.send(file.lock().map(|()| file)))?;
    locked.await?.with_context(|| format!("could not lock `{}`", path.display()))
}

/// A lock that nobody waits for.
pub(crate) struct Held(File);

impl Held {
    /// `None` if it is taken.
    pub fn take(path: &Path) -> Result<Option<Self>> {
        let file = open_lock(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(error) => {
                Err(error).with_context(|| format!("could not lock `{}`", path.display()))
            }
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // Closing is not enough while another thread is between a fork and its exec.
        let _ = self.0.unlock();
    }
}

fn open_lock(path: &Path) -> Result<File> {
    create_folder_of(path)
        .and_then(|_| {
            File::options().read(true).write(true).create(true).truncate(false).open(path)
        })
        .with_context(|| format!("could not open `{}`", path.display()))
}

fn create_folder_of(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map(|()| folder)
}

/// A small file that is whole or absent. Unlike the journal, every execution can read it.
pub(crate) struct Note<T> {
    pub path: PathBuf,
    content: PhantomData<fn() -> T>,
}

impl<T: Recordable> Note<T> {
    pub fn at(path: PathBuf) -> Self {
        Self { path, content: PhantomData }
    }

    pub fn read(&self) -> Result<Option<T>> {
        let read = || -> Result<_> {
            let bytes = unless_absent(fs::read(&self.path))?;
            Ok(bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
        };
        read().with_context(|| format!("could not read `{}`", self.path.display()))
    }

    pub fn write(&self, content: &T) -> Result<()> {
        let write = || -> Result<()> {
            let mut file = NamedTempFile::new_in(create_folder_of(&self.path)?)?;
            file.write_all(&serde_json::to_vec(content)?)?;
            file.as_file().sync_data()?;
            Ok(file.persist(&self.path).map(drop)?)
        };
        write().with_context(|| format!("could not write `{}`", self.path.display()))
    }

    pub fn remove(&self) -> Result<()> {
        remove_file(&self.path)
    }
}

pub(crate) fn remove_file(path: &Path) -> Result<()> {
    unless_absent(fs::remove_file(path))
        .map(drop)
        .with_context(|| format!("could not remove `{}`", path.display()))
}

pub(crate) async fn remove_folder(path: PathBuf) -> Result<()> {
    tokio::task::spawn_blocking(move || {
        unless_absent(fs::remove_dir_all(&path))
            .map(drop)
            .with_context(|| format!("could not remove `{}`", path.display()))
    })
    .await?
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
