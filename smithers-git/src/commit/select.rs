//! Telling the run's work from what the user had lying about.
//!
//! Git says which files differ from `HEAD`, and makes what is committed. The checkpoints only say
//! which of them were so when the execution began.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use smithers_checkpoints::{Checkpoint, Entry, Store};

use super::listing::{Files, files_of, lines, quote, stage, staged_files, unquote};
use super::versions::{SUBMODULE, combine, import};
use crate::draft::{merge_heads, nested_repository_error};
use crate::repository::Repository;

/// What becomes of each file that differs from `HEAD`.
#[derive(Default)]
pub(super) struct Selection {
    /// For the commit. A path with no entry is deleted.
    pub committed: Vec<(PathBuf, Option<Entry>)>,
    /// For the user's index.
    pub staged: Vec<(PathBuf, Option<Entry>)>,
    /// Left out, as what the user had done before.
    pub users: Vec<PathBuf>,
    /// Left out, though they may hold work of the run's.
    pub held_back: Vec<PathBuf>,
    /// Left out, as git ignored them at the start. They may hold the user's secrets.
    pub ignored: Vec<PathBuf>,
    /// The user's edits and the run's cannot be told apart in these.
    pub overlapping: Vec<PathBuf>,
}

/// What the checkpoints know.
pub(super) struct Evidence<'a> {
    pub store: &'a Store,
    pub start: &'a Checkpoint,
    pub now: &'a Checkpoint,
    /// The logs and the database of each of the execution's runs.
    pub own_files: HashSet<PathBuf>,
    pub added_while_stopped: HashSet<PathBuf>,
}

struct Selector<'a> {
    repo: &'a Repository,
    evidence: &'a Evidence<'a>,
    /// As the checkpoints have them, byte for byte.
    start: Files,
    now: Files,
    /// As the user's repository has them.
    first_head: Files,
    head: Files,
    index: Files,
    /// What a merge that is under way has brought in.
    merged: HashSet<PathBuf>,
    selection: Selection,
}

pub(super) async fn select(repo: &Repository, evidence: &Evidence<'_>) -> Result<Selection> {
    let head = repo.resolve("HEAD").await?;
    let first_head = match &evidence.start.head {
        // A rewrite of history may have had it pruned.
        Some(commit) => repo.resolve(commit).await?.or_else(|| head.clone()),
        None => None,
    };
    let mut selector = Selector {
        repo,
        evidence,
        start: evidence.store.files(evidence.start).await?,
        now: evidence.store.files(evidence.now).await?,
        first_head: files_of(repo, first_head.as_deref()).await?,
        head: files_of(repo, head.as_deref()).await?,
        index: staged_files(repo).await?,
        merged: HashSet::new(),
        selection: Selection::default(),
    };
    selector.find_merged().await?;
    let paths = selector.candidates().await?;
    let present = selector.read(&paths).await?;
    for path in paths {
        let entry = present.get(&path).cloned();
        selector.decide(path, entry).await?;
    }
    Ok(selector.selection)
}

impl Selector<'_> {
    async fn find_merged(&mut self) -> Result<()> {
        for other in merge_heads(self.repo).lines() {
            let other = files_of(self.repo, Some(other)).await?;
            for path in self.head.keys().chain(other.keys()) {
                let ours = self.head.get(path);
                if other.get(path) != ours && self.index.get(path) != ours {
                    self.merged.insert(path.clone());
                }
            }
        }
        Ok(())
    }

    /// Whether the file at `path`, or any file below it, differs from the start.
    fn has_changed(&self, path: &Path) -> bool {
        let below = |files: &Files| -> Vec<(PathBuf, Entry)> {
            let rest = files.range(path.to_owned()..);
            let below = rest.take_while(|(file, _)| file.starts_with(path));
            below.map(|(file, entry)| (file.clone(), entry.clone())).collect()
        };
        below(&self.start) != below(&self.now) || self.evidence.now.leaves_out(path)
    }

    /// The paths that may hold something to commit. The others are never read.
    async fn candidates(&mut self) -> Result<Vec<PathBuf>> {
        let args = ["status", "--porcelain", "--no-renames", "--untracked-files=all"];
        let listed = lines(self.repo, &args).await?;
        let names = listed.iter().filter_map(|line| line.get(3..));
        let paths: BTreeSet<_> = names.map(unquote).collect();
        let is_new = |path: &Path| !self.head.contains_key(path) && !self.start.contains_key(path);
        let new = paths.iter().map(PathBuf::as_path).filter(|path| is_new(path)).collect();
        let Evidence { store, start, own_files, added_while_stopped, .. } = self.evidence;
        let ignored = store.ignored_by(start, new).await?;

        let mut candidates = Vec::new();
        for path in paths {
            let is_nested = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            let was_added = added_while_stopped.contains(&path) && !self.head.contains_key(&path);
            if self.merged.contains(&path) {
                candidates.push(path);
            } else if own_files.contains(&path) {
                continue;
            } else if ignored.contains(&path) {
                self.selection.ignored.push(path);
            } else if start.leaves_out(&path) || was_added {
                self.selection.held_back.push(path);
            } else if !self.has_changed(&path) && self.head.get(&path) == self.first_head.get(&path)
            {
                self.selection.users.push(path);
            } else if is_nested {
                let name = path.to_string_lossy().into_owned();
                return Err(nested_repository_error(self.repo, [&name]));
            } else {
                candidates.push(path);
            }
        }
        Ok(candidates)
    }

    /// What `git add` would make of `paths`.
    async fn read(&self, paths: &[PathBuf]) -> Result<Files> {
        let (git, _folder) = self.repo.with_scratch_index()?;
        let mut gone = Vec::new();
        let mut present = String::new();
        for path in paths {
            let is_submodule = self.index.get(path).is_some_and(|entry| entry.mode == SUBMODULE);
            let is_there = self.repo.dir.join(path).symlink_metadata().is_ok_and(|found| {
                let is_behind_link =
                    || path.ancestors().skip(1).any(|above| self.repo.dir.join(above).is_symlink());
                (is_submodule || !found.is_dir()) && !is_behind_link()
            });
            if is_there {
                present += &format!("{}\n", quote(path));
            } else {
                gone.push((path.clone(), None));
            }
        }
        stage(&git, &gone).await?;
        let add = ["update-index", "--add", "--remove", "--replace", "--stdin"];
        git.run_with_stdin(&add, &present).await?;
        staged_files(&git).await
    }

    async fn decide(&mut self, path: PathBuf, now: Option<Entry>) -> Result<()> {
        let head = self.head.get(&path).cloned();
        if now == head {
            if head.as_ref().is_some_and(|entry| entry.mode == SUBMODULE) {
                // What is not committed inside it cannot be in this commit.
                self.selection.held_back.push(path.clone());
            }
            self.selection.staged.push((path, now));
            return Ok(());
        }
        let Some(users) = self.users_version(&path).await? else {
            self.selection.committed.push((path.clone(), now.clone()));
            self.selection.staged.push((path, now));
            return Ok(());
        };
        let Some(head) = head else {
            // The user never committed this file, and an edit of it does not make it the run's.
            self.selection.held_back.push(path);
            return Ok(());
        };
        let own = match &now {
            Some(now) => combine(self.repo, &users, &head, now).await?,
            None => None,
        };
        let (Some(own), Some(now)) = (own, now) else {
            self.selection.overlapping.push(path);
            return Ok(());
        };
        if let Some(staged) = self.index.get(&path)
            && let Some(both) = combine(self.repo, &users, staged, &now).await?
        {
            self.selection.staged.push((path.clone(), Some(both)));
        }
        self.selection.committed.push((path.clone(), Some(own)));
        self.selection.users.push(path);
        Ok(())
    }

    /// `HEAD`'s file with the edits that the user had made at the start, unless it has them all.
    async fn users_version(&self, path: &Path) -> Result<Option<Entry>> {
        let first = self.first_head.get(path);
        let Some(start) = self.start.get(path) else { return Ok(None) };
        if first == Some(start) || self.merged.contains(path) {
            return Ok(None);
        }
        let start = import(self.repo, self.evidence.store, path, start).await?;
        let Some(head) = self.head.get(path) else {
            return Ok(first.is_none_or(|first| first.id != start.id).then_some(start));
        };
        let Some(first) = first else { return Ok(None) };
        // A conflict here means that those lines have been committed since.
        let users = combine(self.repo, first, head, &start).await?;
        Ok(users.filter(|users| users.id != head.id))
    }
}
