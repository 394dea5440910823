//! One branch's worktree on disk: where it lives, whose it is, and how it comes and goes.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::files::{Held, Note, file_name, remove_folder};
use crate::tree::{Branch, Tree, text};
use crate::writer::{Change, Writer};
use smithers_process::Env;

/// The place of one branch's worktree, which nothing else can use meanwhile.
pub(crate) struct Site {
    /// The work tree from which it was entered.
    pub home: Tree,
    pub branch: Branch,
    pub path: PathBuf,
    name: String,
    claim: Note<Claim>,
    _held: Held,
}

/// Says that Smithers made a branch and its worktree, and so may reuse or remove them.
#[derive(Serialize, Deserialize)]
struct Claim {
    path: PathBuf,
    /// The execution that works in it. There is none while it is being made or removed.
    owner: Option<String>,
    /// The commit at which the branch holds no work: its start, or what it last landed.
    settled: String,
}

impl Site {
    pub async fn take(home: Tree, branch: Branch) -> Result<Self> {
        let name = file_name(branch.name(), branch.name());
        let held = Held::take(&home.shared_file(&format!("worktree-{name}.lock")))?;
        let _held = held.with_context(|| {
            format!("another `<Worktree>` is working on `{branch}`; give each its own branch")
        })?;
        let claim = Note::<Claim>::at(home.shared_file(&format!("worktree-{name}.json")));
        let path = match claim.read()? {
            Some(claim) => claim.path,
            None => folder_for(&home).await?.join(&name),
        };
        Ok(Self { home, branch, path, name, claim, _held })
    }

    /// The execution whose worktree is here, whole.
    pub fn owner(&self) -> Result<Option<String>> {
        Ok(self.claim.read()?.and_then(|claim| claim.owner).filter(|_| self.exists()))
    }

    fn exists(&self) -> bool {
        self.path.join(".git").exists()
    }

    pub async fn tree(&self) -> Result<Tree> {
        self.home.at(self.path.clone()).await
    }

    /// Makes the branch at `start` and its worktree, in place of any remnant that holds no work.
    pub async fn create(&self, owner: &str, start: &str) -> Result<()> {
        let Self { branch, path, .. } = self;
        if let Some(earlier) = self.owner()?
            && self.holds_work(None).await?
        {
            bail!(
                "`{branch}` holds work of execution {earlier} that has not landed, in `{}`; resume that \
                 execution, choose another branch, or discard the work with `git worktree remove \
                 --force` and `git branch -D`",
                path.display()
            );
        }
        self.remove().await?;
        let writer = Writer::enter(&self.home).await?;
        if writer.tip(branch).await?.is_some() {
            bail!(
                "the branch `{branch}` already exists; choose another, or rename or delete that one"
            );
        }
        if path.exists() {
            bail!("`{}` is in the way of a worktree; move or remove it", path.display());
        }
        let claim = Claim { path: path.clone(), owner: None, settled: start.into() };
        self.claim.write(&claim)?;
        let add =
            ["worktree", "add", "--quiet", "--no-track", "-b", branch.name(), text(path)?, start];
        writer.make(Change::to_branch(&writer, branch), writer.run(&add)).await?;
        self.claim.write(&Claim { owner: Some(owner.into()), ..claim })
    }

    /// Records that the branch's work up to `commit` has landed.
    pub fn settle(&self, commit: &str) -> Result<()> {
        let Some(claim) = self.claim.read()? else { return Ok(()) };
        self.claim.write(&Claim { settled: commit.into(), ..claim })
    }

    /// Whether removing it would lose anything, other than files that git ignores.
    pub async fn holds_work(&self, target: Option<&Branch>) -> Result<bool> {
        let tree = self.tree().await?;
        if tree.branch().await?.as_ref() != Some(&self.branch)
            || !tree.uncommitted().await?.is_empty()
            // A submodule's commits may exist nowhere else.
            || tree.git_dir.join("modules").exists()
        {
            return Ok(true);
        }
        let head = tree.head().await?;
        if self.claim.read()?.is_some_and(|claim| claim.settled == head) {
            return Ok(false);
        }
        if let Some(target) = target
            && let Some(tip) = tree.tip(target).await?
            && tree.contains(&tip, &head).await?
        {
            return self.settle(&head).map(|()| false);
        }
        Ok(true)
    }

    /// Removes the worktree, or what is left of it, and the branch unless that has work on it.
    pub async fn remove(&self) -> Result<()> {
        let Some(claim) = self.claim.read()? else { return Ok(()) };
        if claim.owner.is_some() && !self.exists() && self.path.exists() {
            // It has lost its `.git`, so nothing says that its files hold no work.
            return self.claim.remove();
        }
        let claim = Claim { owner: None, ..claim };
        self.claim.write(&claim)?;
        remove_folder(self.path.clone()).await?;
        let writer = Writer::enter(&self.home).await?;
        // `git worktree remove` refuses one that is half made, and `prune` would reach the user's too.
        let record = writer.common_dir.join("worktrees").join(&self.name);
        let link = fs::read_to_string(record.join("gitdir")).unwrap_or_default();
        if !record.join(link.trim_end()).is_file() {
            remove_folder(record).await?;
        }
        let reference = self.branch.reference();
        let state = ["for-each-ref", "--format=%(objectname)%(worktreepath)", &reference];
        if writer.run(&state).await? == claim.settled {
            let mut change = Change::to_branch(&writer, &self.branch);
            change.locks.push(writer.common_dir.join("packed-refs.lock"));
            writer
                .make(change, writer.run(&["update-ref", "-d", &reference, &claim.settled]))
                .await?;
        }
        self.claim.remove()
    }
}

/// Where a repository's worktrees live.
///
/// That is outside it: below `.git` Claude Code may edit nothing, and anywhere else inside, tools that
/// search upwards would find the main checkout's workspace, packages and settings.
async fn folder_for(home: &Tree) -> Result<PathBuf> {
    let root = match home.ask(&["config", "--type=path", "--get", "smithers.worktrees"]).await? {
        // Relative to the main work tree, so that all work trees agree.
        Some(chosen) => home.common_dir.join("..").join(chosen),
        None => Env::default()
            .config_dir("XDG_DATA_HOME", ".local/share")
            .context("HOME is not set; name a folder with `git config smithers.worktrees FOLDER`")?
            .join("smithers/worktrees"),
    };
    let repository = text(&home.common_dir)?;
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
            "could not create `{}`; name another folder with `git config smithers.worktrees FOLDER`",
            folder.display()
        )
    })
}
