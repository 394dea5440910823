//! Finding the files in a directory that make git or an agent run a program.
//!
//! Git obeys a nested repository's configuration when it asks whether that has changed, and an
//! agent's CLI obeys the settings of the folder that it starts in.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::resolve;

/// Where agents keep a project's hooks and servers. `.smithers` says which program a resume runs.
pub const AGENT_SETTINGS: &[&str] = &[
    ".claude",
    ".codex",
    ".copilot",
    ".gemini",
    ".github/copilot",
    ".github/extensions",
    ".github/hooks",
    ".github/mcp.json",
    ".mcp.json",
    ".opencode",
    ".smithers",
    "opencode.json",
    "opencode.jsonc",
];

/// The sections and the keys that `git init`, `git clone` and giving a name write. None runs anything.
const PLAIN_SECTIONS: &[&str] = &["branch", "commit", "core", "extensions", "remote", "user"];
const PLAIN_KEYS: &[&str] = &[
    "autocrlf",
    "bare",
    "email",
    "fetch",
    "filemode",
    "gpgsign",
    "ignorecase",
    "logallrefupdates",
    "merge",
    "name",
    "objectformat",
    "refstorage",
    "remote",
    "repositoryformatversion",
    "symlinks",
    "url",
];
const MAX_FILE_BYTES: u64 = 64 * 1024;

#[derive(Serialize, Deserialize)]
pub(super) struct Scan {
    dir: PathBuf,
    /// The writable parts of the directory's own repository. Git writes through a link in those.
    pub git_folders: Vec<PathBuf>,
    /// Paths that count whenever they exist.
    pub also: Vec<PathBuf>,
    /// Paths that are read-only, so that only the user can have changed them.
    pub skipped: Vec<PathBuf>,
}

impl Scan {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, git_folders: Vec::new(), also: Vec::new(), skipped: Vec::new() }
    }

    pub fn run(&self) -> BTreeSet<PathBuf> {
        let mut found = BTreeSet::new();
        found.extend(self.also.iter().filter(|path| exists(path)).cloned());
        self.scan_files(&mut found);
        self.scan_git_folders(&mut found);
        found.retain(|path| !self.is_skipped(path));
        found
    }

    fn is_skipped(&self, path: &Path) -> bool {
        self.skipped.iter().any(|skipped| path.starts_with(skipped))
    }

    fn scan_files(&self, found: &mut BTreeSet<PathBuf>) {
        let mut folders = vec![self.dir.clone()];
        while let Some(folder) = folders.pop() {
            // Packages are often published with their authors' settings, and no agent starts there.
            let is_package = folder.iter().any(|name| name == "node_modules");
            for (path, kind) in entries(&folder) {
                if is_named(&path, ".git") {
                    self.scan_repository(&path, found);
                } else if !is_package && AGENT_SETTINGS.iter().any(|name| is_named(&path, name)) {
                    found.insert(path);
                } else if kind.is_dir() && !self.is_skipped(&path) {
                    folders.push(path);
                } else if is_named(&path, "HEAD") && is_git_folder(&folder) {
                    self.scan_git_folder(&folder, found);
                }
            }
        }
    }

    /// `entry` is named `.git`.
    fn scan_repository(&self, entry: &Path, found: &mut BTreeSet<PathBuf>) {
        if self.git_folders.iter().any(|own| own == entry) || self.points_to_skipped(entry) {
            return;
        }
        if entry.is_symlink() || !entry.is_dir() {
            found.insert(entry.to_owned());
        }
        if entry.is_dir() {
            self.scan_git_folder(&resolve(entry), found);
        }
    }

    /// Whether `entry` is the `.git` file of a submodule or a worktree of the own repository.
    fn points_to_skipped(&self, entry: &Path) -> bool {
        let text = read_small_file(entry).unwrap_or_default();
        let Some(target) = text.trim_end_matches('\n').strip_prefix("gitdir: ") else {
            return false;
        };
        let target = entry.with_file_name(target).canonicalize();
        target.is_ok_and(|target| self.is_skipped(&target))
    }

    fn scan_git_folder(&self, folder: &Path, found: &mut BTreeSet<PathBuf>) {
        if !folder.starts_with(&self.dir) || self.git_folders.iter().any(|own| own == folder) {
            return;
        }
        for name in ["commondir", "config.worktree", "modules"] {
            if exists(&folder.join(name)) {
                found.insert(folder.join(name));
            }
        }
        let config = folder.join("config");
        if exists(&config) && !is_plain_config(&config) {
            found.insert(config);
        }
        let hooks = folder.join("hooks");
        let is_sample = |path: &Path| path.extension().is_some_and(|ending| ending == "sample");
        if hooks.is_symlink() || entries(&hooks).iter().any(|(path, _)| !is_sample(path)) {
            found.insert(hooks);
        }
    }

    fn scan_git_folders(&self, found: &mut BTreeSet<PathBuf>) {
        let mut folders = self.git_folders.clone();
        while let Some(folder) = folders.pop() {
            for (path, kind) in entries(&folder) {
                if kind.is_symlink() {
                    found.insert(path);
                } else if kind.is_dir() && !self.is_skipped(&path) {
                    folders.push(path);
                }
            }
        }
    }
}

/// This is asked of every file, and comparing bytes is much quicker than `Path::ends_with`.
fn is_named(path: &Path, name: &str) -> bool {
    let above = path.as_os_str().as_encoded_bytes().strip_suffix(name.as_bytes());
    above.is_some_and(|above| above.ends_with(b"/"))
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whether git would take `folder`, which has a `HEAD`, for a bare repository.
fn is_git_folder(folder: &Path) -> bool {
    exists(&folder.join("refs")) || exists(&folder.join("commondir"))
}

fn entries(folder: &Path) -> Vec<(PathBuf, fs::FileType)> {
    let mut listing = fs::read_dir(folder);
    // Git can pass through a folder that cannot be listed.
    if listing.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        && let Ok(metadata) = folder.metadata()
        && metadata.permissions().mode() & 0o100 != 0
        && fs::set_permissions(folder, Permissions::from_mode(0o500)).is_ok()
    {
        listing = fs::read_dir(folder);
        let _ = fs::set_permissions(folder, metadata.permissions());
    }
    let mut entries = Vec::new();
    for entry in listing.into_iter().flatten().flatten() {
        if let Ok(kind) = entry.file_type() {
            entries.push((entry.path(), kind));
        }
    }
    entries
}

/// Anything that is not plainly harmless counts, so this need not follow all of git's syntax.
fn is_plain_config(file: &Path) -> bool {
    read_small_file(file).is_some_and(|text| text.lines().all(is_plain_line))
}

/// `None` for a link, a pipe that would never end, and the like.
fn read_small_file(file: &Path) -> Option<String> {
    let metadata = file.symlink_metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return None;
    }
    fs::read_to_string(file).ok()
}

fn is_plain_line(line: &str) -> bool {
    let line = line.trim().to_ascii_lowercase();
    if line.is_empty() || line.starts_with(['#', ';']) {
        return true;
    }
    let Some(header) = line.strip_prefix('[') else {
        return PLAIN_KEYS.contains(&line.split('=').next().unwrap_or_default().trim());
    };
    // A setting may follow a header on its line.
    let Some((header, "")) = header.split_once(']') else { return false };
    PLAIN_SECTIONS.contains(&header.split(' ').next().unwrap_or_default())
}
