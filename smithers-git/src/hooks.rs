//! Running the repository's own hooks, and reading whether it signs its commits.
//!
//! Smithers makes commits with plumbing, so that a resume can find them, and plumbing runs no hook.
//! So each hook is run here, as a process of the step.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use smithers_context::supervision;
use smithers_core::engine::Step;
use smithers_core::{Failure, Halt};
use smithers_process::{Ending, Env, Process};

use crate::causes::HookFailed;
use crate::command::{Git, env_without_redirections};
use crate::repository::{Repository, path_arg};
use crate::staging::{Listing, worktree_of};

const PRE_COMMIT: &str = "pre-commit";
const PREPARE_MESSAGE: &str = "prepare-commit-msg";
const CHECK_MESSAGE: &str = "commit-msg";

/// The hooks of one work tree, as one step runs them.
pub(crate) struct Hooks<'a> {
    step: &'a Step,
    repo: &'a Repository,
    timeout: Duration,
    no_verify: bool,
    /// Where scripts are looked for, in order.
    folders: Vec<PathBuf>,
    /// The events for which the configuration names a command.
    configured: Vec<String>,
    /// Whether `commit.gpgSign` is set.
    pub signs: bool,
}

/// What the hooks have made of a commit.
pub(crate) struct Approved {
    pub files: String,
    pub message: String,
}

impl<'a> Hooks<'a> {
    pub async fn read(
        step: &'a Step,
        repo: &'a Repository,
        no_verify: bool,
        timeout: Duration,
    ) -> Result<Self> {
        let mut signs = false;
        let mut configured = Vec::new();
        let mut paths = Vec::new();
        for (key, value) in
            repo.config(r"^(core\.hookspath|commit\.gpgsign|hook\..*\.event)$").await?
        {
            match key.as_str() {
                "core.hookspath" => paths.extend(value),
                "commit.gpgsign" => signs = value.is_none_or(|value| !is_false(&value)),
                _ => configured.extend(value),
            }
        }
        // The last is the one with which Smithers turns hooks off.
        paths.pop();
        let folders = match paths.pop() {
            Some(path) => chosen_folders(repo, &path),
            None => vec![repo.common_dir.join("hooks")],
        };
        Ok(Self { step, repo, timeout, no_verify, folders, configured, signs })
    }

    /// Whether any hook has a say in a commit.
    pub fn judge_commits(&self) -> bool {
        [PRE_COMMIT, PREPARE_MESSAGE, CHECK_MESSAGE].iter().any(|event| self.has(event))
    }

    /// Runs the hooks that come before a commit of what is staged in `index`, on top of `HEAD`.
    pub async fn before_commit(&self, index: &Git, message: &str) -> Result<Approved, Halt> {
        let mut env = Env::default().set("GIT_EDITOR", ":");
        if let Some(file) = index.env.get("GIT_INDEX_FILE") {
            env = env.set("GIT_INDEX_FILE", file);
        }
        self.run(PRE_COMMIT, &[], "", &env).await?;

        let file = self.repo.git_dir.join("COMMIT_EDITMSG");
        fs::write(&file, format!("{}\n", self.repo.supervision.secrets.redact(message.trim())))?;
        self.run(PREPARE_MESSAGE, &[path_arg(&file)?, "message"], "", &env).await?;
        self.run(CHECK_MESSAGE, &[path_arg(&file)?], "", &env).await?;
        let message = String::from_utf8_lossy(&fs::read(&file)?).trim().to_owned();

        // A hook may have staged more, such as what it has formatted.
        let staged = Repository { git: index.clone(), ..self.repo.clone() };
        let files = Listing::read(&staged).await?.write_tree(index).await?;
        Ok(Approved { files, message })
    }

    /// As in git, this hook's failure changes nothing.
    pub async fn after_commit(&self) {
        if let Err(Halt::Failed(failure)) = self.run("post-commit", &[], "", &Env::default()).await
        {
            self.step.notice(failure.message());
        }
    }

    fn has(&self, event: &str) -> bool {
        !self.no_verify && (self.is_configured(event) || self.folder_with(event).is_some())
    }

    fn is_configured(&self, event: &str) -> bool {
        self.configured.iter().any(|configured| configured == event)
    }

    fn folder_with(&self, event: &str) -> Option<&PathBuf> {
        self.folders.iter().find(|folder| {
            let script = folder.join(event).metadata();
            script.is_ok_and(|script| script.is_file() && script.permissions().mode() & 0o111 != 0)
        })
    }

    /// Runs the hooks of `event`, if there are any. A refusal is a [`HookFailed`].
    pub async fn run(
        &self,
        event: &str,
        args: &[&str],
        stdin: &str,
        env: &Env,
    ) -> Result<(), Halt> {
        if !self.has(event) {
            return Ok(());
        }
        let folder = path_arg(self.folder_with(event).unwrap_or(&self.folders[0]))?;
        let mut process = if self.is_configured(event) {
            let setting = format!("core.hooksPath={folder}");
            let run = ["-c", &setting, "hook", "run", "--ignore-missing", event];
            let mut process = Process::new("git", run);
            if !stdin.is_empty() {
                // Git opens this once for each hook, so it must be a file.
                let file = self.repo.git_dir.join("smithers-hook-input");
                fs::write(&file, stdin)?;
                process.args.push(format!("--to-stdin={}", path_arg(&file)?));
            }
            process.args.push("--".to_owned());
            process
        } else {
            // Like git, the shell runs a script that has no `#!` line.
            let mut process = Process::shell(r#""$0" "$@""#).with_stdin(stdin);
            process.args.push(format!("{folder}/{event}"));
            process
        };
        process.args.extend(args.iter().map(|&arg| arg.to_owned()));
        let process = process
            .with_dir(&self.repo.dir)
            .with_env(env_without_redirections().then(env))
            .with_timeout(self.timeout);
        let run = process.capture(&supervision(self.step)).await?;
        match run.ending {
            Ending::Stopped => Err(Halt::Interrupted),
            ending if ending.success() => Ok(()),
            ending => {
                let cause = HookFailed { hook: event.to_owned(), ending, output: run.output };
                Err(Halt::Failed(Failure::caused_by(&cause)))
            }
        }
    }
}

fn is_false(value: &str) -> bool {
    ["", "0", "false", "no", "off"].contains(&value.to_ascii_lowercase().as_str())
}

/// The folders that `core.hooksPath` may mean.
///
/// Tools such as Husky install their scripts in an ignored folder, which a new worktree lacks. Those
/// of the checkout that it was made from then apply.
fn chosen_folders(repo: &Repository, path: &str) -> Vec<PathBuf> {
    if let Some(below) = path.strip_prefix("~/")
        && let Some(home) = Env::default().get("HOME")
    {
        return vec![PathBuf::from(home).join(below)];
    }
    let mut folders = vec![repo.dir.join(path)];
    if let Some(worktree) = worktree_of(repo) {
        folders.push(worktree.managed.parent.dir.join(path));
        if repo.common_dir.ends_with(".git") {
            folders.push(repo.common_dir.with_file_name(path));
        }
    }
    folders
}
