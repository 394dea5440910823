//! The few questions that are put to the user's own repository. None of them writes to it.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use smithers_db::engine::git_dir_of;

use crate::git::{Git, items, path_of};

/// The variables by which git finds the user's settings.
const SETTINGS_VARIABLES: &[&str] =
    &["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// Git searches a longer list of packed references more quickly than it can be read here.
const MAX_PACKED_REFS_BYTES: u64 = 256 * 1024;

pub(crate) struct UserRepository {
    /// The top folder of its work tree.
    pub root: PathBuf,
    /// Holds this work tree's index and `HEAD`.
    pub git_dir: PathBuf,
    /// Holds what all work trees share.
    common_dir: PathBuf,
}

/// What is checked out.
#[derive(Default)]
pub(crate) struct Head {
    pub commit: Option<String>,
    pub branch: Option<String>,
}

fn git(dir: &Path) -> Result<Git> {
    let mut git = Git::new(dir)?.env("GIT_OPTIONAL_LOCKS", "0").config("core.fsmonitor", "");
    for name in SETTINGS_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            git = git.env(name, value);
        }
    }
    Ok(git)
}

impl UserRepository {
    /// The repository whose work tree has `dir` in it, and does not ignore it.
    pub async fn holding(dir: &Path) -> Result<Option<Self>> {
        if git_dir_of(dir).is_none() {
            return Ok(None);
        }
        let paths = ["--show-toplevel", "--git-dir", "--git-common-dir"];
        let found =
            git(dir)?.args(["rev-parse", "--path-format=absolute"]).args(paths).run().await?;
        let mut lines = found.split(|byte| *byte == b'\n').map(path_of);
        let mut next =
            || lines.next().context("git did not name the repository; it takes git 2.34");
        let repository = Self { root: next()?, git_dir: next()?, common_dir: next()? };
        // Git prints a path as it is, so one with a line break would be read as another folder's.
        ensure!(
            lines.all(|line| line.as_os_str().is_empty()),
            "the path of the repository that holds `{}` has a line break in it",
            dir.display()
        );
        if repository.root != dir {
            let asked =
                git(dir)?.args(["check-ignore", "--quiet", "."]).run_allowing(&[0, 1]).await?;
            if asked.status.success() {
                return Ok(None);
            }
        }
        Ok(Some(repository))
    }

    /// The ignore rules that lie outside the work tree, weakest first.
    pub async fn excludes(&self) -> Result<Vec<u8>> {
        let setting = git(&self.root)?.args(["config", "-z", "--path", "core.excludesFile"]);
        let setting = setting.run_allowing(&[0, 1]).await?;
        let global = items(&setting.stdout).next().map(path_of).or_else(default_excludes_file);
        let mut rules = Vec::new();
        for file in global.iter().chain([&self.common_dir.join("info/exclude")]) {
            // Git too passes over a file that it cannot read.
            let text = fs::read(self.root.join(file)).unwrap_or_default();
            rules.extend(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text));
            rules.push(b'\n');
        }
        Ok(rules)
    }

    /// Whether its file system takes two names that differ in case for one.
    pub async fn ignores_case(&self) -> Result<bool> {
        let setting =
            git(&self.root)?.args(["config", "--bool", "--default=false", "core.ignoreCase"]);
        Ok(setting.line().await? == "true")
    }

    pub async fn head(&self) -> Result<Head> {
        if let Some(head) = self.head_from_files() {
            return Ok(head);
        }
        let asked =
            git(&self.root)?.args(["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]);
        // It fails in a repository that has no commit yet.
        let output = asked.run_allowing(&[0, 128]).await?;
        if !output.status.success() {
            return Ok(Head::default());
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let mut lines = text.lines().map(str::to_owned);
        Ok(Head { commit: lines.next(), branch: lines.next().filter(|name| name != "HEAD") })
    }

    /// Spares a process in the usual case, where the branches are kept in plain files.
    fn head_from_files(&self) -> Option<Head> {
        let read = |path: PathBuf| {
            let text = fs::read_to_string(&path).ok().filter(|_| !path.is_symlink())?;
            Some(text.strip_suffix('\n')?.to_owned())
        };
        let head = read(self.git_dir.join("HEAD"))?;
        let branch = head.strip_prefix("ref: ").filter(|name| name.starts_with("refs/heads/"));
        let commit = match branch {
            Some(branch) => match self.common_dir.join(branch).symlink_metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => self.packed_commit(branch)?,
                _ => read(self.common_dir.join(branch))?,
            },
            None => head.clone(),
        };
        let is_id = commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| Head { commit: Some(commit), branch: branch.map(str::to_owned) })
    }

    /// After `git gc`, a branch has no file of its own until its next commit.
    fn packed_commit(&self, branch: &str) -> Option<String> {
        let path = self.common_dir.join("packed-refs");
        if path.metadata().ok()?.len() > MAX_PACKED_REFS_BYTES {
            return None;
        }
        let text = fs::read_to_string(path).ok()?;
        let mut references = text.lines().filter_map(|line| line.split_once(' '));
        references.find(|(_, name)| *name == branch).map(|(commit, _)| commit.to_owned())
    }

    /// The files that it tracks although its rules ignore them.
    pub async fn forced_files(&self) -> Result<BTreeSet<PathBuf>> {
        let listed = git(&self.root)?.args([
            "ls-files",
            "-z",
            "--cached",
            "--ignored",
            "--exclude-standard",
        ]);
        // It fails once a step has removed the repository, whose files still count.
        Ok(items(&listed.run_allowing(&[0, 128]).await?.stdout).map(path_of).collect())
    }
}

/// The files that the repository whose top folder is `root` tracks.
pub(crate) async fn tracked_files(root: &Path) -> Result<Vec<PathBuf>> {
    // It fails for a submodule that is damaged, whose other files still count.
    let listed = git(root)?.args(["ls-files", "-z", "--cached"]).run_allowing(&[0, 128]).await?;
    Ok(items(&listed.stdout).map(path_of).collect())
}

/// The short ids and subjects of the newest commits that lead from `from` to `to`, newest first.
pub(crate) async fn commits_between(dir: &Path, from: Option<&str>, to: &str) -> Vec<String> {
    let list = async {
        let options = ["--first-parent", "--no-commit-header", "--format=%h %s", "--max-count=100"];
        let git = git(dir)?.args(["rev-list"]).args(options).args(["--end-of-options", to]);
        git.args(from.map(|from| format!("^{from}"))).args(["--"]).line().await
    };
    // It fails for commits that have been rewritten and pruned, and those do not stand.
    list.await.unwrap_or_default().lines().map(str::to_owned).collect()
}

fn default_excludes_file() -> Option<PathBuf> {
    let settings = match std::env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty()) {
        Some(dir) => PathBuf::from(dir),
        None => PathBuf::from(std::env::var_os("HOME")?).join(".config"),
    };
    Some(settings.join("git/ignore"))
}
