//! Finding out that another run works in the same directory, whatever its process and database.
//!
//! While a run has a step at work in a directory, it keeps a locked file in a folder that all the
//! user's runs share. A step that begins adds a line with its run's id to each such file of other runs.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use smithers_db::engine::stable_hash;
use tempfile::NamedTempFile;

use crate::history::Outsiders;

/// Begins the line with the id of a marker's own run.
const OWNER: char = '=';
/// Begins a line with the id of another run, which has begun a step.
const VISITOR: char = '+';

/// Says, until it is dropped, that a run is working in a directory.
pub struct RunMarker {
    file: File,
    folder: PathBuf,
    /// The names of all markers of the directory begin with this.
    prefix: String,
    name: OsString,
    /// The id of the run, on one line.
    run: String,
}

impl RunMarker {
    /// Marks the directory whose top folder is `root`, for the execution with the id `run`.
    pub fn place(root: &Path, run: &str) -> Result<Self> {
        // `TMPDIR` comes second, as two runs may have different ones.
        Self::place_below(Path::new("/tmp"), root, run)
            .or_else(|_| Self::place_below(&std::env::temp_dir(), root, run))
    }

    fn place_below(temporary: &Path, root: &Path, run: &str) -> Result<Self> {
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
        let run = run.escape_debug().to_string();
        // On a full disk, the marker does its job without a name.
        _ = draft.as_file().write_all(format!("{OWNER}{run}\n").as_bytes());
        let prefix = format!("{:016x}", stable_hash(&root.to_string_lossy()));
        let mut name = OsString::from(&prefix);
        name.push(draft.path().file_name().unwrap_or_default());
        let file = draft.persist(folder.join(&name)).with_context(failed)?;
        Ok(Self { file, folder, prefix, name, run })
    }

    /// Tells the other runs that are at work in the directory of a new step. Notes them in
    /// `outsiders`.
    pub fn announce_step(&self, outsiders: &mut Outsiders) -> Result<()> {
        let line = format!("{VISITOR}{}\n", self.run);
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
                outsiders.has_other_run = true;
                if outsiders.other_run.is_none() {
                    outsiders.other_run = read_id(&entry.path(), 0, OWNER);
                }
                // On a full disk, a file can still be given a greater length.
                other
                    .write_all(line.as_bytes())
                    .or_else(|_| other.set_len(other.metadata()?.len() + 1))?;
            }
        }
        Ok(())
    }

    /// Notes in `outsiders` a run that has begun a step since [`Self::steps_of_others`] was `known`.
    pub fn note_others_since(&self, known: u64, outsiders: &mut Outsiders) {
        if !outsiders.has_other_run && self.steps_of_others() > known {
            outsiders.has_other_run = true;
            outsiders.other_run = read_id(&self.folder.join(&self.name), known, VISITOR);
        }
    }

    /// A number that grows with each step that another run begins in the directory.
    pub fn steps_of_others(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }
}

/// The id on the line of a marker that begins at `offset`, if that is of this kind.
fn read_id(marker: &Path, offset: u64, kind: char) -> Option<String> {
    let mut file = BufReader::new(File::open(marker).ok()?);
    file.seek(SeekFrom::Start(offset)).ok()?;
    let mut line = String::new();
    file.read_line(&mut line).ok()?;
    Some(line.strip_prefix(kind)?.strip_suffix('\n')?.to_owned())
}

impl Drop for RunMarker {
    fn drop(&mut self) {
        _ = fs::remove_file(self.folder.join(&self.name));
    }
}
