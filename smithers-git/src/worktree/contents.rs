//! What a worktree holds that its branch does not.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use smithers_db::engine::stable_hash;

use crate::command::Git;
use crate::managed::ManagedWorktree;
use crate::submodules;

/// What `git status` says of a work tree. In its paths, a folder ends in `/`.
#[derive(Default)]
pub(crate) struct Status {
    pub branch: String,
    pub head: String,
    /// What differs from `HEAD`, staged or not.
    pub changed: BTreeSet<String>,
    /// What an ignore rule matches. Nothing below such a folder is listed.
    pub ignored: BTreeSet<String>,
}

impl Status {
    pub async fn of(git: &Git) -> Result<Self> {
        let args = [
            "status",
            "--porcelain=v2",
            "-z",
            "--branch",
            "--no-ahead-behind",
            "--no-renames",
            "--untracked-files=normal",
            "--ignored=matching",
            "--ignore-submodules=none",
        ];
        let mut status = Self::default();
        for line in git.run(&args).await?.split_terminator('\0') {
            let after =
                |fields: usize| line.splitn(fields + 1, ' ').last().unwrap_or(line).to_owned();
            match line.split(' ').next() {
                Some("#") if line.starts_with("# branch.head ") => status.branch = after(2),
                Some("#") if line.starts_with("# branch.oid ") => status.head = after(2),
                Some("1") => status.changed.extend([after(8)]),
                Some("u") => status.changed.extend([after(10)]),
                Some("?") => status.changed.extend([after(1)]),
                Some("!") => status.ignored.extend([after(1)]),
                _ => {}
            }
        }
        Ok(status)
    }

    pub fn has_changed(&self, path: &Path) -> bool {
        self.changed.contains(&*path.to_string_lossy())
    }
}

pub(super) struct Contents {
    /// With the ignored files of its submodules too.
    pub status: Status,
    /// Whether the branch has all that it holds, but for ignored files.
    pub is_committed: bool,
}

impl Contents {
    pub async fn of(managed: &ManagedWorktree) -> Result<Self> {
        let repo = managed.repo().await?;
        let mut status = Status::of_all_files(&repo).await?;
        // A copied file is no work, even if a step has taken its rule out.
        for path in managed.copied()? {
            if status.changed.remove(&path) {
                status.ignored.insert(path);
            }
        }
        let submodules = submodules::inspect(&repo, &managed.main.dir).await?;
        status.ignored.extend(submodules.ignored);

        // `modules` has the submodules that a step checked out, whose commits may be nowhere else.
        let unfinished = ["MERGE_HEAD", "rebase-merge", "rebase-apply", "sequencer", "modules"];
        let is_committed = status.branch == managed.branch.name()
            && status.changed.is_empty()
            && !submodules.hold_work
            && !unfinished.iter().any(|name| repo.git_dir.join(name).exists());
        Ok(Self { status, is_committed })
    }
}

/// A number that changes when a file at or below `path` is written, added or removed.
pub(crate) fn stamp(path: &Path) -> u64 {
    let Ok(found) = path.symlink_metadata() else { return 0 };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !found.is_dir() {
        let written = (found.len(), found.mtime(), found.mtime_nsec());
        return stable_hash(&format!("{name} {written:?}"));
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let below = entries.map(|entry| stamp(&entry.path())).fold(0, u64::wrapping_add);
    stable_hash(&format!("{name} {below}"))
}
