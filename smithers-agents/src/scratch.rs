//! Files that carry text to a CLI, so that it stays out of the arguments.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::agent::{Failure, FailureKind};

/// Files that only their owner can read, removed on drop.
#[derive(Default)]
pub(crate) struct Scratch(Vec<TempPath>);

impl Scratch {
    /// Writes a file in the temporary directory and gives its path.
    pub fn file(&mut self, suffix: &str, contents: &str) -> Result<String, Failure> {
        Ok(self.file_in(&std::env::temp_dir(), suffix, contents)?.display().to_string())
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.iter().map(|path| path.to_path_buf()).collect()
    }

    pub fn file_in(&mut self, dir: &Path, suffix: &str, contents: &str) -> Result<&Path, Failure> {
        let write = || -> io::Result<TempPath> {
            std::fs::create_dir_all(dir)?;
            let mut file =
                tempfile::Builder::new().prefix("smithers-").suffix(suffix).tempfile_in(dir)?;
            file.write_all(contents.as_bytes())?;
            Ok(file.into_temp_path())
        };
        let path = write().map_err(|error| {
            Failure::new(
                FailureKind::Other,
                format!("could not write a file for the agent in `{}`: {error}", dir.display()),
            )
        })?;
        self.0.push(path);
        Ok(&self.0[self.0.len() - 1])
    }
}
