//! Setting aside what a [`Scan`] finds after a process that it did not find before.
//!
//! A mount cannot keep a file from being made in a writable folder. The watch is on disk while the
//! process runs, so that after a kill the next sandbox can finish it.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::failed_at;
use super::scan::Scan;
use crate::ProcessError;

const SUFFIX: &str = "untrusted";

#[derive(Serialize, Deserialize)]
pub(super) struct Watch {
    scan: Scan,
    known: BTreeSet<Identity>,
    /// Its file, which is locked for as long as its process may run.
    #[serde(skip)]
    record: Option<(PathBuf, File)>,
}

/// Follows a file through a move. A link has its target too, as a new one can get the old inode.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Identity {
    inode: u64,
    target: Option<String>,
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        let inode = path.symlink_metadata().ok()?.ino();
        let target = path.read_link().ok().map(|target| target.display().to_string());
        Some(Self { inode, target })
    }
}

impl Watch {
    pub fn begin(
        scan: Scan,
        found: &BTreeSet<PathBuf>,
        folder: Option<&Path>,
    ) -> Result<Self, ProcessError> {
        let known = found.iter().filter_map(|path| Identity::of(path)).collect();
        let mut watch = Self { scan, known, record: None };
        if let Some(folder) = folder {
            watch.record = Some(watch.store(folder).map_err(|cause| failed_at(folder, &cause))?);
        }
        Ok(watch)
    }

    fn store(&self, folder: &Path) -> io::Result<(PathBuf, File)> {
        fs::create_dir_all(folder)?;
        let draft = folder.join(Uuid::new_v4().simple().to_string());
        let mut file = File::create_new(&draft)?;
        file.lock()?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_data()?;
        // It gets its name once it is locked and whole.
        let path = draft.with_extension("json");
        fs::rename(draft, &path)?;
        Ok((path, file))
    }

    /// Gives a notice for each file that it has set aside.
    pub fn finish(self) -> Result<Vec<String>, ProcessError> {
        let mut notices = Vec::new();
        for path in self.scan.run() {
            if Identity::of(&path).is_none_or(|identity| self.known.contains(&identity)) {
                continue;
            }
            let aside = match set_aside(&path) {
                Ok(aside) => aside,
                // The watch of another process has been quicker.
                Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
                Err(cause) => {
                    return Err(ProcessError::Sandbox(format!(
                        "`{}` was written in the sandbox and could not be set aside: {cause}; \
                         remove it before git or an agent runs there",
                        path.display()
                    )));
                }
            };
            notices.push(format!(
                "`{}` was written in the sandbox, and git or an agent would obey it outside; \
                 it is now `{}`, so read it before you give it its name back",
                path.display(),
                aside.file_name().unwrap_or_default().display()
            ));
        }
        if let Some((path, _lock)) = self.record {
            let _ = fs::remove_file(path);
        }
        Ok(notices)
    }
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let mut aside = path.with_added_extension(SUFFIX);
    while aside.symlink_metadata().is_ok() {
        aside.add_extension(SUFFIX);
    }
    match (fs::rename(path, &aside), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::PermissionDenied => {
            let mode = folder.metadata()?.mode() | 0o700;
            fs::set_permissions(folder, Permissions::from_mode(mode))?;
            fs::rename(path, &aside)?;
        }
        (renamed, _) => renamed?,
    }
    Ok(aside)
}

/// Finishes the watches in `folder` whose programs were killed.
pub(super) fn finish_abandoned(folder: &Path) -> Result<Vec<String>, ProcessError> {
    let mut notices = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let Ok(file) = File::open(&path) else { continue };
        if file.try_lock().is_err() {
            continue;
        }
        let watch: Watch = serde_json::from_reader(io::BufReader::new(&file))
            .map_err(|cause| failed_at(&path, &cause.into()))?;
        notices.extend(Watch { record: Some((path, file)), ..watch }.finish()?);
    }
    Ok(notices)
}
