//! One branch's worktree on disk: where it lives, whose it is, and how it comes and goes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use smithers_process::Env;

use crate::command::Git;
use crate::files::{file_name, linked_git_dir, remove_folder};
use crate::lock::HeldLock;
use crate::repository::{Branch, Repository, path_arg};
use crate::worktree::{LeftBranch, Record, RecordFile, follow_repository, staging_path};
use crate::writer::{PendingChange, Writer};

/// The worktree that Smithers keeps for one branch. It is locked for as long as this value lives.
pub(crate) struct ManagedWorktree {
    /// The work tree from which it was entered.
    pub parent: Repository,
    /// The user's checkout, which is `parent` unless that is another `<Worktree>`.
    pub main: Repository,
    pub branch: Branch,
    pub path: PathBuf,
    record: RecordFile,
    _lock: HeldLock,
}

/// A branch's newest commit, and the work tree that has it checked out, if any does.
pub(crate) struct BranchState {
    pub tip: String,
    pub checkout: Option<PathBuf>,
}

impl ManagedWorktree {
    pub async fn take(parent: Repository, main: Repository, branch: Branch) -> Result<Self> {
        let record = RecordFile::new(&parent.common_dir, file_name(branch.name(), branch.name()));
        let _lock = record.try_lock()?.with_context(|| {
            format!("another `<Worktree>` is working on `{branch}`; give each its own branch")
        })?;
        follow_repository(&parent.common_dir, &record).await?;
        let path = match record.file.read()? {
            Some(record) => record.path,
            None => folder_for(&parent).await?.join(&record.name),
        };
        Ok(Self { parent, main, branch, path, record, _lock })
    }

    /// What the name of its folder begins with, wherever that is.
    pub fn folder_name(&self) -> &str {
        &self.record.name
    }

    pub fn record(&self) -> Result<Option<Record>> {
        self.record.file.read()
    }

    pub fn require_record(&self) -> Result<Record> {
        self.record()?.with_context(|| format!("the worktree of `{}` is gone", self.branch))
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        self.record.file.write(record)
    }

    /// Leaves the branch and the folder, whatever is left of them, to the user.
    pub fn disown(&self) -> Result<()> {
        self.record.file.remove()
    }

    /// The execution that owns the worktree, if the worktree exists and was fully made.
    pub fn owner(&self) -> Result<Option<String>> {
        match self.record()? {
            Some(record) if self.path.join(".git").exists() => Ok(record.owner),
            _ => Ok(None),
        }
    }

    pub fn set_owner(&self, owner: &str) -> Result<()> {
        self.save(&Record { owner: Some(owner.into()), left: None, ..self.require_record()? })
    }

    pub async fn repo(&self) -> Result<Repository> {
        let common_dir = self.parent.common_dir.clone();
        let git_dir = linked_git_dir(&self.path).and_then(|dir| dir.canonicalize().ok());
        let git_dir = git_dir.filter(|dir| dir.starts_with(&common_dir)).with_context(|| {
            format!(
                "`{}` is no longer a worktree of this repository; put its `.git` file back, as \
                 `git worktree repair` does, then resume",
                self.path.display()
            )
        })?;
        let git = Git { dir: self.path.clone(), ..self.parent.git.clone() };
        Ok(Repository { git, git_dir, common_dir })
    }

    /// Makes the branch at `start`, and its worktree. That is half made until it has an owner.
    pub async fn create(&mut self, start: &str) -> Result<()> {
        let writer = Writer::acquire(&self.parent).await?;
        if writer.tip(&self.branch).await?.is_some() {
            bail!(
                "the branch `{}` already exists; choose another, or rename or delete that one",
                self.branch
            );
        }
        self.begin(Record { landed: start.into(), ..Record::default() })?;
        self.add(&writer, &["--no-track", "-b", self.branch.name()], start).await
    }

    /// The same for a branch that has outlived its worktree, whose work began at `landed`.
    pub async fn reopen(&mut self, landed: String) -> Result<()> {
        let writer = Writer::acquire(&self.parent).await?;
        // A step may have committed a copied file, which must still not land.
        let Record { left, copied, .. } = self.require_record()?;
        self.begin(Record { landed, left, copied, ..Record::default() })?;
        self.add(&writer, &[], self.branch.name()).await
    }

    /// Chooses a folder that is free, and records it. A worktree that was set aside keeps its own.
    fn begin(&mut self, record: Record) -> Result<()> {
        let common_dir = &self.parent.common_dir;
        let is_taken = |path: &Path| {
            let admin_dir = common_dir.join("worktrees").join(path.file_name().unwrap_or_default());
            path.symlink_metadata().is_ok() || admin_dir.exists()
        };
        let mut number = 1;
        while is_taken(&self.path) {
            number += 1;
            self.path.set_file_name(format!("{}-{number}", self.record.name));
        }
        self.save(&Record {
            path: self.path.clone(),
            repository: Some(common_dir.clone()),
            ..record
        })
    }

    async fn add(&self, writer: &Writer, options: &[&str], commit: &str) -> Result<()> {
        let args =
            [&["worktree", "add", "--quiet"], options, &[path_arg(&self.path)?, commit]].concat();
        writer
            .run_change(PendingChange::to_branch(writer, &self.branch), writer.run(&args))
            .await?;
        Ok(())
    }

    /// The commit that the branch began at, or that it last landed.
    pub fn landed(&self) -> Result<String> {
        Ok(self.require_record()?.landed)
    }

    /// The ignored files and folders that `copy` and `setup` gave it. A folder ends in `/`.
    pub fn provided(&self) -> Result<BTreeSet<String>> {
        let Record { mut provided, copied, .. } = self.record()?.unwrap_or_default();
        provided.extend(copied);
        Ok(provided)
    }

    /// The files, and the whole build folders, that were copied from the main checkout.
    pub fn copied(&self) -> Result<BTreeSet<String>> {
        Ok(self.record()?.unwrap_or_default().copied)
    }

    /// Records that the branch's work up to `commit` has landed.
    pub fn mark_landed(&self, commit: &str) -> Result<()> {
        let Some(record) = self.record()? else { return Ok(()) };
        self.save(&Record { landed: commit.into(), ..record })
    }

    /// Whether the branch, which is at `tip`, has nothing that `target` or its own start lacks.
    pub async fn has_landed(&self, tip: &str, target: Option<&Branch>) -> Result<bool> {
        if self.landed()? == tip {
            return Ok(true);
        }
        if let Some(target) = target.filter(|target| **target != self.branch)
            && let Some(target_tip) = self.parent.tip(target).await?
            && self.parent.contains(&target_tip, tip).await?
        {
            self.mark_landed(tip)?;
            return Ok(true);
        }
        Ok(false)
    }

    /// `None` if the branch does not exist.
    pub async fn branch_state(&self) -> Result<Option<BranchState>> {
        let reference = self.branch.reference();
        let format = "--format=%(refname) %(objectname) %(worktreepath)";
        // The pattern also matches the branches below the name.
        let listed = self.parent.run(&["for-each-ref", format, &reference]).await?;
        let own = listed.strip_prefix(&format!("{reference} ")).and_then(|it| it.split_once(' '));
        Ok(own.map(|(tip, checkout)| BranchState {
            tip: tip.into(),
            checkout: (!checkout.is_empty()).then(|| checkout.into()),
        }))
    }

    /// Removes the worktree, or what is left of it, and the branch unless that has work on it.
    /// It says whether the branch stays.
    pub async fn remove(&self) -> Result<bool> {
        let Some(mut record) = self.record()? else { return Ok(false) };
        if let Some(by) = record.owner.take() {
            record.left = Some(LeftBranch { by, tip: None });
            self.save(&record)?;
        }
        // A copy of the repository may have made a worktree of its own there since.
        let git_dir = linked_git_dir(&self.path).and_then(|dir| dir.canonicalize().ok());
        if git_dir.is_none_or(|dir| dir.starts_with(&self.parent.common_dir)) {
            remove_folder(self.path.clone()).await?;
        }
        remove_folder(staging_path(&self.path)).await?;
        let writer = Writer::acquire(&self.parent).await?;
        // Git's entry for it is removed by hand: `git worktree remove` refuses a worktree that is
        // half made, and `git worktree prune` would remove the user's stale ones too.
        let admin_dir = record.admin_dir(&writer.common_dir);
        let link = fs::read_to_string(admin_dir.join("gitdir")).unwrap_or_default();
        if !admin_dir.join(link.trim_end()).is_file() {
            remove_folder(admin_dir).await?;
        }

        match (self.branch_state().await?, &mut record.left) {
            (Some(BranchState { tip, checkout: None }), _) if tip == record.landed => {
                self.delete_branch(&writer, &tip).await?;
            }
            (Some(state), Some(left)) => {
                left.tip.get_or_insert(state.tip);
                self.save(&record)?;
                return Ok(true);
            }
            _ => {}
        }
        self.disown()?;
        Ok(false)
    }

    /// Deletes the branch, unless it has moved from `tip`.
    pub async fn delete_branch(&self, writer: &Writer, tip: &str) -> Result<()> {
        let mut change = PendingChange::to_branch(writer, &self.branch);
        change.locks.push(writer.common_dir.join("packed-refs.lock"));
        let args = ["update-ref", "-d", &self.branch.reference(), tip];
        writer.run_change(change, writer.run(&args)).await.map(drop)
    }
}

/// Where a repository's worktrees live.
///
/// That is outside it: below `.git` Claude Code may edit nothing, and anywhere else inside, tools
/// that search upwards would find the main checkout's workspace, packages and settings.
async fn folder_for(parent: &Repository) -> Result<PathBuf> {
    let root = match parent
        .run_optional(&["config", "--type=path", "--get", "smithers.worktrees"])
        .await?
    {
        // Relative to the main work tree, so that all work trees agree.
        Some(chosen) => parent.common_dir.join("..").join(chosen),
        None => Env::default()
            .config_dir("XDG_DATA_HOME", ".local/share")
            .context("HOME is not set; name a folder with `git config smithers.worktrees FOLDER`")?
            .join("smithers/worktrees"),
    };
    let repository = path_arg(&parent.common_dir)?;
    let label = repository.trim_end_matches("/.git").rsplit('/').next().unwrap_or_default();
    let folder = root.join(file_name(label, repository));
    let create = || {
        // The folder may itself be in a repository, such as one of dotfiles.
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(".gitignore"), "*\n")?;
        folder.canonicalize()
    };
    create().with_context(|| {
        format!(
            "could not create `{}`; name another folder with \
             `git config smithers.worktrees FOLDER`",
            folder.display()
        )
    })
}
