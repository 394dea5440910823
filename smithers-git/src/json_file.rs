//! Small JSON files in a repository's git folder.

use std::fs;
use std::io::Write;
use std::marker::PhantomData;
use std::path::PathBuf;

use anyhow::{Context, Result};
use smithers_core::Recordable;
use tempfile::NamedTempFile;

use crate::files::{create_folder_of, remove_file, unless_absent};

/// A value in a file that is replaced atomically. Unlike the journal, every execution can read it.
pub(crate) struct JsonFile<T> {
    pub path: PathBuf,
    content: PhantomData<fn() -> T>,
}

impl<T: Recordable> JsonFile<T> {
    pub fn new(path: PathBuf) -> Self {
        Self { path, content: PhantomData }
    }

    pub fn read(&self) -> Result<Option<T>> {
        let read = || -> Result<_> {
            match unless_absent(fs::read(&self.path))? {
                Some(bytes) => Ok(Some(serde_json::from_slice(&bytes)?)),
                None => Ok(None),
            }
        };
        read().with_context(|| format!("could not read `{}`", self.path.display()))
    }

    pub fn write(&self, content: &T) -> Result<()> {
        let write = || -> Result<()> {
            let mut file = NamedTempFile::new_in(create_folder_of(&self.path)?)?;
            file.write_all(&serde_json::to_vec(content)?)?;
            file.as_file().sync_data()?;
            file.persist(&self.path)?;
            Ok(())
        };
        write().with_context(|| format!("could not write `{}`", self.path.display()))
    }

    pub fn remove(&self) -> Result<()> {
        remove_file(&self.path)
    }
}
