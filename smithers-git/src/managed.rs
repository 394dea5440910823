//! One branch's worktree on disk: where it lives, whose it is, and how it comes and goes.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use smithers_process::Env;

use crate::files::{file_name, remove_folder};
use crate::json_file::JsonFile;
use crate::lock::HeldLock;
use crate::repository::{Branch, Repository, path_arg};
use crate::writer::{PendingChange, Writer};

/// The worktree that Smithers keeps for one branch. It is locked for as long as this value lives.
pub(crate) struct ManagedWorktree {
    /// The work tree from which it was entered.
    pub parent: Repository,
    pub branch: Branch,
    pub path: PathBuf,
    name: String,
    record: JsonFile<OwnerRecord>,
    _lock: HeldLock,
}

/// Says that Smithers made a branch and its worktree, and so may reuse or remove them.
#[derive(Default, Serialize, Deserialize)]
struct OwnerRecord {
    path: PathBuf,
    /// The execution that works in it. There is none while it is being made or removed.
    owner: Option<String>,
    /// The commit at which the branch holds no work: its start, or what it last landed.
    #[serde(rename = "settled")]
    landed: String,
    #[serde(default)]
    provided: BTreeSet<String>,
    #[serde(default)]
    copied: BTreeSet<String>,
}

impl ManagedWorktree {
    pub async fn take(parent: Repository, branch: Branch) -> Result<Self> {
        let name = file_name(branch.name(), branch.name());
        let lock = HeldLock::try_take(&parent.shared_file(&format!("worktree-{name}.lock")))?;
        let _lock = lock.with_context(|| {
            format!("another `<Worktree>` is working on `{branch}`; give each its own branch")
        })?;
        let record =
            JsonFile::<OwnerRecord>::new(parent.shared_file(&format!("worktree-{name}.json")));
        let path = match record.read()? {
            Some(record) => record.path,
            None => folder_for(&parent).await?.join(&name),
        };
        Ok(Self { parent, branch, path, name, record, _lock })
    }

    /// The execution that owns the worktree, if the worktree exists and was fully made.
    pub fn owner(&self) -> Result<Option<String>> {
        match self.record.read()? {
            Some(record) if self.exists() => Ok(record.owner),
            _ => Ok(None),
        }
    }

    fn exists(&self) -> bool {
        self.path.join(".git").exists()
    }

    pub async fn repo(&self) -> Result<Repository> {
        self.parent.at(self.path.clone()).await
    }

    /// Makes the branch at `start` and its worktree, replacing any earlier one that holds no work.
    pub async fn create(&self, owner: &str, start: &str) -> Result<()> {
        self.create_unowned(start).await?;
        self.set_owner(owner)
    }

    /// The same, but it counts as half made until it is given an owner.
    pub async fn create_unowned(&self, start: &str) -> Result<()> {
        let Self { branch, path, .. } = self;
        if let Some(earlier) = self.owner()?
            && self.holds_work(None).await?
        {
            bail!(
                "`{branch}` holds work of execution {earlier} that has not landed, in `{}`; \
                 resume that execution, choose another branch, or discard the work with \
                 `git worktree remove --force` and `git branch -D`",
                path.display()
            );
        }
        self.remove().await?;
        let writer = Writer::acquire(&self.parent).await?;
        if writer.tip(branch).await?.is_some() {
            bail!(
                "the branch `{branch}` already exists; choose another, or rename or delete that one"
            );
        }
        if path.exists() {
            bail!("`{}` is in the way of a worktree; move or remove it", path.display());
        }
        let record = OwnerRecord { path: path.clone(), landed: start.into(), ..Default::default() };
        self.record.write(&record)?;
        let add = [
            "worktree",
            "add",
            "--quiet",
            "--no-track",
            "-b",
            branch.name(),
            path_arg(path)?,
            start,
        ];
        writer.run_change(PendingChange::to_branch(&writer, branch), writer.run(&add)).await?;
        Ok(())
    }

    pub fn set_owner(&self, owner: &str) -> Result<()> {
        let record = self.record.read()?.context("the record of the worktree is gone")?;
        self.record.write(&OwnerRecord { owner: Some(owner.into()), ..record })
    }

    /// The commit that the branch began at, or that it last landed.
    pub fn landed(&self) -> Result<String> {
        let missing = || format!("the worktree of `{}` is gone", self.branch);
        Ok(self.record.read()?.with_context(missing)?.landed)
    }

    /// The ignored files and folders that it had once it was ready. A folder ends in `/`.
    #[allow(dead_code)]
    pub fn provided(&self) -> Result<BTreeSet<String>> {
        Ok(self.record.read()?.unwrap_or_default().provided)
    }

    /// Those of them that were copied from the main checkout.
    #[allow(dead_code)]
    pub fn copied(&self) -> Result<BTreeSet<String>> {
        Ok(self.record.read()?.unwrap_or_default().copied)
    }

    /// Records that the branch's work up to `commit` has landed.
    pub fn mark_landed(&self, commit: &str) -> Result<()> {
        let Some(record) = self.record.read()? else { return Ok(()) };
        self.record.write(&OwnerRecord { landed: commit.into(), ..record })
    }

    /// Whether removing it would lose anything, other than files that git ignores.
    pub async fn holds_work(&self, target: Option<&Branch>) -> Result<bool> {
        let repo = self.repo().await?;
        if repo.branch().await?.as_ref() != Some(&self.branch)
            || !repo.uncommitted().await?.is_empty()
            // A submodule's commits may exist nowhere else.
            || repo.git_dir.join("modules").exists()
        {
            return Ok(true);
        }
        let head = repo.head().await?;
        if self.record.read()?.is_some_and(|record| record.landed == head) {
            return Ok(false);
        }
        if let Some(target) = target
            && let Some(tip) = repo.tip(target).await?
            && repo.contains(&tip, &head).await?
        {
            self.mark_landed(&head)?;
            return Ok(false);
        }
        Ok(true)
    }

    /// Removes the worktree, or what is left of it, and the branch unless that has work on it.
    pub async fn remove(&self) -> Result<()> {
        let Some(record) = self.record.read()? else { return Ok(()) };
        if record.owner.is_some() && !self.exists() && self.path.exists() {
            // It has lost its `.git`, so nothing says that its files hold no work.
            return self.record.remove();
        }
        let record = OwnerRecord { owner: None, ..record };
        self.record.write(&record)?;
        remove_folder(self.path.clone()).await?;
        let writer = Writer::acquire(&self.parent).await?;
        // Git's entry for it is removed by hand: `git worktree remove` refuses a worktree that is
        // half made, and `git worktree prune` would remove the user's stale ones too.
        let admin_dir = writer.common_dir.join("worktrees").join(&self.name);
        let link = fs::read_to_string(admin_dir.join("gitdir")).unwrap_or_default();
        if !admin_dir.join(link.trim_end()).is_file() {
            remove_folder(admin_dir).await?;
        }
        let reference = self.branch.reference();
        // This is the bare commit id only if the branch is checked out nowhere.
        let state = ["for-each-ref", "--format=%(objectname)%(worktreepath)", &reference];
        if writer.run(&state).await? == record.landed {
            let mut change = PendingChange::to_branch(&writer, &self.branch);
            change.locks.push(writer.common_dir.join("packed-refs.lock"));
            writer
                .run_change(change, writer.run(&["update-ref", "-d", &reference, &record.landed]))
                .await?;
        }
        self.record.remove()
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
