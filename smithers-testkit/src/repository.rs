//! A git repository in a sandbox's project.

use std::path::PathBuf;
use std::process::Command;

use crate::{Sandbox, Variables};

/// A repository with an identity and one commit, `Start`, on `main`. Its worktrees go to `worktrees` in the sandbox.
pub struct Repository {
    dir: PathBuf,
    env: Variables,
}

impl Repository {
    /// Commits the files that the shell script `setup` makes.
    pub fn new(sandbox: &Sandbox, setup: &str) -> Self {
        let repository = Self { dir: sandbox.dir(), env: sandbox.env() };
        repository.sh(&format!(
            "set -e; git init -q -b main; git config user.name Test; git config user.email test@example.com
             git config smithers.worktrees ../worktrees; {setup}; git add -A; git commit -qm Start"
        ));
        repository
    }

    /// What a shell script prints in the project, without the last line break. It must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]).current_dir(&self.dir).env_clear().envs(&self.env);
        let run = shell.output().unwrap();
        assert!(run.status.success(), "{script}: {}", String::from_utf8_lossy(&run.stderr));
        String::from_utf8_lossy(&run.stdout).trim_end().to_owned()
    }
}
