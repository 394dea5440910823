//! The git repository that a confined process works in.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::placeholders::Placeholders;
use super::{failed_at, resolve};
use crate::{Env, ProcessError, private_git};

/// The variables by which git finds the user's settings.
const SETTINGS_VARIABLES: &[&str] =
    &["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// What a commit in a linked worktree writes to, in the folder that all worktrees share.
const SHARED_DATA: &[&str] = &["objects", "refs", "reftable", "logs", "lfs", "rr-cache"];

/// The parts of a git folder that name programs to run, or say where those are to be found.
const SETTINGS: &[&str] = &["commondir", "config", "config.worktree", "gitdir", "modules"];
/// The same for the shared folder alone. `smithers` holds the records of runs and of worktrees.
const SHARED_SETTINGS: &[&str] = &["hooks", "info", "smithers", "worktrees"];

pub(super) struct Repository {
    top: PathBuf,
    git_dir: PathBuf,
    pub common_dir: PathBuf,
    /// The files that its configuration comes from, and the folder of hooks that this names.
    configured: Vec<PathBuf>,
    has_worktree_config: bool,
}

impl Repository {
    /// `None` also if git is missing or will not say. The process then cannot write to a git folder
    /// outside its directory, and one inside is guarded like any nested repository.
    pub async fn holding(dir: &Path, env: &Env) -> Option<Self> {
        let paths = ["--show-toplevel", "--git-dir", "--git-common-dir"];
        let args = [&["rev-parse", "--path-format=absolute"], &paths[..]].concat();
        let found = git(dir, env, &args).await?;
        let paths: Vec<_> = found.trim_ascii_end().split(|byte| *byte == b'\n').collect();
        let [top, git_dir, common_dir] = paths[..] else { return None };
        let mut repository = Self {
            top: resolve(path_of(top)),
            git_dir: resolve(path_of(git_dir)),
            common_dir: resolve(path_of(common_dir)),
            configured: Vec::new(),
            has_worktree_config: false,
        };

        let listing =
            git(&repository.top, env, &["config", "-z", "--show-origin", "--list"]).await?;
        let mut fields = listing.split(|byte| *byte == 0);
        while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
            if let Some(file) = origin.strip_prefix(b"file:") {
                repository.read_setting(path_of(file), &String::from_utf8_lossy(setting), env);
            }
        }
        repository.configured.sort();
        repository.configured.dedup();
        Some(repository)
    }

    fn read_setting(&mut self, file: &Path, setting: &str, env: &Env) {
        let file = self.top.join(file);
        let (key, value) = setting.split_once('\n').unwrap_or((setting, ""));
        let path = match (value.strip_prefix("~/"), env.get("HOME")) {
            (Some(rest), Some(home)) => Path::new(&home).join(rest),
            _ => PathBuf::from(value),
        };
        if key == "core.hookspath" {
            // Husky's hooks are in `.husky/_`, and run the scripts in the folder above.
            let mut hooks = self.top.join(path);
            if hooks.ends_with("_") {
                hooks.pop();
            }
            self.configured.push(hooks);
        } else if key.starts_with("include") && key.ends_with(".path") {
            self.configured.push(file.with_file_name(path));
        } else if key == "extensions.worktreeconfig" {
            self.has_worktree_config = true;
        }
        self.configured.push(file);
    }

    fn is_linked(&self) -> bool {
        self.git_dir != self.common_dir
    }

    /// The same path in this checkout and in the main one, for a `path` in either, or in the
    /// checkout that holds `entered`.
    pub fn counterparts(&self, path: &Path, entered: &Path) -> Vec<PathBuf> {
        let mut tops = vec![self.top.as_path()];
        tops.extend(self.common_dir.parent().filter(|_| self.common_dir.ends_with(".git")));
        let entered = entered.ancestors().find(|folder| folder.join(".git").exists());
        let is_top = |folder: &&Path| tops.contains(folder) || entered == Some(*folder);
        let Some(top) = path.ancestors().find(is_top) else { return Vec::new() };
        match path.strip_prefix(top) {
            Ok(inside) if path != top => {
                tops.iter().map(|top| resolve(&top.join(inside))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether `git ls-files` with `flags` has anything at or below `path`.
    pub async fn lists(&self, path: &Path, flags: &[&str]) -> bool {
        let Some(path) = path.strip_prefix(&self.top).ok().and_then(Path::to_str) else {
            return false;
        };
        let command = ["-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files"];
        let args = [&command, flags, &["--", path]].concat();
        git(&self.top, &Env::default(), &args).await.is_some_and(|files| !files.is_empty())
    }

    /// What a commit writes to.
    pub fn writable_paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![self.git_dir.clone()];
        if self.is_linked() {
            for name in SHARED_DATA {
                // A link may have been made in the sandbox, to anywhere.
                let path = self.common_dir.join(name);
                if path.is_dir() && !path.is_symlink() {
                    paths.push(path);
                }
            }
        }
        paths
    }

    /// What no confined process may change, or make.
    pub fn guarded_paths(&self) -> Vec<PathBuf> {
        let mut paths = self.configured.clone();
        paths.extend(SETTINGS.iter().map(|name| self.git_dir.join(name)));
        if !self.is_linked() {
            paths.extend(SHARED_SETTINGS.iter().map(|name| self.git_dir.join(name)));
        }
        let pointer = self.top.join(".git");
        if resolve(&pointer) != self.git_dir {
            paths.push(pointer);
        }
        paths
    }

    /// Makes those that git would heed at once, such as for the user's editor, so that they can be
    /// mounted.
    pub fn create_guarded_paths(
        &self,
        placeholders: &mut Placeholders,
    ) -> Result<(), ProcessError> {
        if !self.is_linked() {
            placeholders.common_dir_pointer(&self.git_dir.join("commondir"))?;
            for folder in SHARED_SETTINGS.iter().map(|name| self.git_dir.join(name)) {
                if folder.symlink_metadata().is_err() {
                    fs::create_dir_all(&folder).map_err(|cause| failed_at(&folder, &cause))?;
                }
            }
        }
        if self.has_worktree_config {
            let file = self.git_dir.join("config.worktree");
            let opened = File::options().create(true).append(true).open(&file);
            opened.map_err(|cause| failed_at(&file, &cause))?;
        }
        Ok(())
    }
}

/// The output of a git that only reads, and runs no other program.
async fn git(dir: &Path, env: &Env, args: &[&str]) -> Option<Vec<u8>> {
    let mut command = private_git().ok()?;
    for name in SETTINGS_VARIABLES {
        if let Some(value) = env.get(name) {
            command.env(name, value);
        }
    }
    let output = command.args(args).current_dir(dir).stdin(Stdio::null()).output().await.ok()?;
    output.status.success().then_some(output.stdout)
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
