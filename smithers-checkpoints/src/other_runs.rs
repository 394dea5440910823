//! Finding out that another run works in the same directory, whatever its process and database.
//!
//! While a run has a step at work in a directory, it keeps a locked file in a folder that all the
//! user's runs share. A step that begins adds a byte to each such file of other runs.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use smithers_db::engine::stable_hash;
use tempfile::NamedTempFile;

/// Says, until it is dropped, that a run is working in a directory.
pub struct RunMarker {
    file: File,
    folder: PathBuf,
    /// The names of all markers of the directory begin with this.
    prefix: String,
    name: OsString,
}

impl RunMarker {
    /// Marks the directory whose top folder is `root`.
    pub fn place(root: &Path) -> Result<Self> {
        // `TMPDIR` comes second, as two runs may have different ones.
        Self::place_below(Path::new("/tmp"), root)
            .or_else(|_| Self::place_below(&std::env::temp_dir(), root))
    }

    fn place_below(temporary: &Path, root: &Path) -> Result<Self> {
        let user = rustix::process::geteuid().as_raw();
        let folder = temporary.join(format!("smithers-runs-{user}"));
        let failed = || format!("cannot write in `{}`", folder.display());
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(failed)?;
        let found = folder.symlink_metadata()?;
        ensure!(
            found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0,
            "`{}` is not a folder of your own; remove it",
            folder.display()
        );

        // It gets its name once it is locked, as one that is not counts as a dead run's.
        let draft = NamedTempFile::new_in(&folder).with_context(failed)?;
        draft.as_file().lock()?;
        let prefix = format!("{:016x}", stable_hash(&root.to_string_lossy()));
        let mut name = OsString::from(&prefix);
        name.push(draft.path().file_name().unwrap_or_default());
        let file = draft.persist(folder.join(&name)).with_context(failed)?;
        Ok(Self { file, folder, prefix, name })
    }

    /// Tells the other runs that are at work in the directory of a new step. Says if there are any.
    pub fn announce_step(&self) -> Result<bool> {
        let mut has_others = false;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == self.name || !name.as_encoded_bytes().starts_with(self.prefix.as_bytes()) {
                continue;
            }
            // Its run may have just left.
            let Ok(mut other) = File::options().append(true).open(entry.path()) else { continue };
            if other.try_lock_shared().is_ok() {
                _ = fs::remove_file(entry.path());
            } else {
                has_others = true;
                // On a full disk, a file can still be given a greater length.
                other.write_all(b".").or_else(|_| other.set_len(other.metadata()?.len() + 1))?;
            }
        }
        Ok(has_others)
    }

    /// How many steps other runs have begun in the directory since this was placed.
    pub fn steps_of_others(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }
}

impl Drop for RunMarker {
    fn drop(&mut self) {
        _ = fs::remove_file(self.folder.join(&self.name));
    }
}
