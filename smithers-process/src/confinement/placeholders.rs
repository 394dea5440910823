//! Files that are made only so that they can be mounted read-only.
//!
//! Removing one undoes its mount in every sandbox. So each user holds a shared lock on its folder,
//! and the last one removes it. One that a kill has left is harmless, and goes the next time.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use uuid::Uuid;

use super::failed_at;
use crate::ProcessError;

/// As git's `commondir`, this says what its absence does: the folder is its own common one.
const OWN_FOLDER: &str = "./\n";
/// As a `.gitignore`, this keeps its folder out of commits and of `git clean`.
const IGNORE_ALL: &str = "# Smithers removes this when its sandbox ends.\n*\n";

#[derive(Default)]
pub(super) struct Placeholders(Vec<Placeholder>);

struct Placeholder {
    lock: File,
    file: PathBuf,
    content: &'static str,
    /// The folder that was made for the file.
    folder: Option<PathBuf>,
}

impl Placeholders {
    /// Makes git's `commondir`, by which a process could have git read another configuration.
    pub fn common_dir_pointer(&mut self, file: &Path) -> Result<(), ProcessError> {
        let create = || {
            let lock = lock_folder_of(file)?;
            if file.symlink_metadata().is_err() {
                // Git fails on an empty one, so it appears whole.
                let draft = file.with_extension(Uuid::new_v4().simple().to_string());
                fs::write(&draft, OWN_FOLDER)?;
                let linked = fs::hard_link(&draft, file);
                fs::remove_file(&draft)?;
                unless_present(linked)?;
            }
            Ok(Placeholder { lock, file: file.to_owned(), content: OWN_FOLDER, folder: None })
        };
        self.0.push(create().map_err(|cause| failed_at(file, &cause))?);
        Ok(())
    }

    /// Makes a folder that git ignores, unless something has its name.
    pub fn ignored_folder(&mut self, folder: &Path) -> Result<(), ProcessError> {
        let create = || {
            let lock = lock_folder_of(folder)?;
            let file = folder.join(".gitignore");
            match fs::create_dir(folder) {
                Ok(()) => fs::write(&file, IGNORE_ALL)?,
                failed => unless_present(failed)?,
            }
            Ok(Placeholder { lock, file, content: IGNORE_ALL, folder: Some(folder.to_owned()) })
        };
        self.0.push(create().map_err(|cause| failed_at(folder, &cause))?);
        Ok(())
    }
}

fn lock_folder_of(path: &Path) -> io::Result<File> {
    let folder = File::open(path.parent().unwrap_or(path))?;
    folder.lock_shared()?;
    Ok(folder)
}

fn unless_present(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        let _ = self.lock.unlock();
        if self.lock.try_lock().is_err() {
            return;
        }
        if fs::read_to_string(&self.file).is_ok_and(|content| content == self.content) {
            let _ = fs::remove_file(&self.file);
            if let Some(folder) = &self.folder {
                // It stays if the user has put something in it meanwhile.
                let _ = fs::remove_dir(folder);
            }
        }
        let _ = self.lock.unlock();
    }
}
