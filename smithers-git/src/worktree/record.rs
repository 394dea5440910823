//! What is stored of a worktree, in the repository's git folder. Its JSON must stay readable.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::files::shared_folder;
use crate::json_file::JsonFile;
use crate::lock::HeldLock;

/// Says that Smithers made a branch and its worktree, and so may reuse or remove them.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub path: PathBuf,
    /// The git folder that this was written in. It differs after a move, and in a copy.
    pub repository: Option<PathBuf>,
    /// The execution that works in it. With none, the folder is half made or half removed.
    pub owner: Option<String>,
    /// Set while the branch outlives its worktree.
    pub left: Option<LeftBranch>,
    /// The commit at which the branch holds no work: its start, or what it last landed.
    #[serde(rename = "settled")]
    pub landed: String,
    /// A hash of the `setup` that has run in it.
    pub setup: Option<u64>,
    /// The ignored files and folders that `copy` and `setup` gave it. A folder ends in `/`.
    pub provided: BTreeSet<String>,
    /// The files, and the whole build folders, that were copied.
    pub copied: BTreeSet<String>,
    /// How what was provided, and each build folder, looked when set-up or a check last left it.
    /// What a tool is known to have made has none.
    pub stamps: BTreeMap<String, u64>,
    /// Set from before `copy` and `setup` begin until they have succeeded.
    pub baseline: Option<Baseline>,
}

/// What a worktree held before it was provided for. Without it, what a failed or killed `setup`
/// wrote would pass for the steps' work in the next attempt.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub changed: BTreeSet<String>,
    pub ignored: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LeftBranch {
    /// The execution whose work it holds.
    pub by: String,
    /// Its commit, once the worktree is gone.
    pub tip: Option<String>,
}

impl Record {
    /// The execution whose work the worktree or the branch holds.
    pub fn holder(&self) -> Option<&str> {
        self.owner.as_deref().or(self.left.as_ref().map(|left| &*left.by))
    }

    /// Git's own folder for the worktree, with its index and `HEAD`. It need not exist.
    pub fn admin_dir(&self, common_dir: &Path) -> PathBuf {
        let all = common_dir.join("worktrees");
        let link = self.path.join(".git");
        let leads_here = |dir: &Path| {
            fs::read_to_string(dir.join("gitdir")).is_ok_and(|to| Path::new(to.trim_end()) == link)
        };
        let usual = all.join(self.path.file_name().unwrap_or_default());
        if leads_here(&usual) {
            return usual;
        }
        let mut others = fs::read_dir(all).into_iter().flatten().flatten().map(|it| it.path());
        others.find(|dir| leads_here(dir)).unwrap_or(usual)
    }
}

/// The file of one branch's record.
pub(crate) struct RecordFile {
    /// The branch, as a file name.
    pub name: String,
    pub file: JsonFile<Record>,
}

impl RecordFile {
    pub fn new(common_dir: &Path, name: String) -> Self {
        let file = JsonFile::new(shared_folder(common_dir).join(format!("worktree-{name}.json")));
        Self { name, file }
    }

    pub fn all(common_dir: &Path) -> Vec<Self> {
        let mut all = Vec::new();
        for entry in fs::read_dir(shared_folder(common_dir)).into_iter().flatten().flatten() {
            let file_name = entry.file_name().to_string_lossy().into_owned();
            let name = file_name.strip_prefix("worktree-").and_then(|it| it.strip_suffix(".json"));
            all.extend(name.map(|name| Self::new(common_dir, name.to_owned())));
        }
        all
    }

    /// `None` if a `<Worktree>` is using the branch.
    pub fn try_lock(&self) -> Result<Option<HeldLock>> {
        HeldLock::try_take(&self.file.path.with_extension("lock"))
    }
}
