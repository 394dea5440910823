//! Changing a repository so that the next writer can clear up after a kill.
//!
//! One writer works at a time, across processes. It leaves a note of each change while it makes it,
//! so a note that the next one finds says exactly which remnants are not the user's.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::advance::Update;
use crate::files::{Note, lock, remove_file};
use crate::limits::{GIT_LOCK_WAIT, GIT_REMNANT_WINDOW};
use crate::tree::{Branch, Tree};

/// The turn to change the repository, through one of its work trees. Nothing slow is done in it.
pub(crate) struct Writer {
    tree: Tree,
    note: Note<Change>,
}

/// What a change leaves behind if it is cut short.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Change {
    /// The lock files that git takes for it.
    pub locks: Vec<PathBuf>,
    /// The files that it replaces in a directory where the user works.
    pub update: Option<Update>,
}

impl Change {
    /// A change to a branch.
    pub fn to_branch(tree: &Tree, branch: &Branch) -> Self {
        let lock = tree.common_dir.join(format!("{}.lock", branch.reference()));
        Self { locks: vec![lock], update: None }
    }

    /// A change to a work tree, and to the branch that it has checked out.
    pub fn to_tree(tree: &Tree, branch: Option<&Branch>) -> Self {
        let mut change = branch.map(|branch| Self::to_branch(tree, branch)).unwrap_or_default();
        let own = ["index.lock", "HEAD.lock", "ORIG_HEAD.lock", "AUTO_MERGE.lock"];
        change.locks.extend(own.map(|name| tree.git_dir.join(name)));
        // Git takes this one to delete any reference, even `AUTO_MERGE`.
        change.locks.push(tree.common_dir.join("packed-refs.lock"));
        change
    }
}

impl Deref for Writer {
    type Target = Tree;

    fn deref(&self) -> &Tree {
        &self.tree
    }
}

impl Writer {
    /// Waits for the turn, and clears up after a writer that was killed.
    pub async fn enter(tree: &Tree) -> Result<Self> {
        let mut tree = tree.clone();
        // With the watchdogs holding it, the turn outlasts any git that a killed writer started.
        tree.git.supervision.lock = Some(Arc::new(lock(&tree.shared_file("writer.lock")).await?));
        tree.git.supervision.end_leftovers().await?;
        let writer = Self { note: Note::at(tree.shared_file("change.json")), tree };
        if let Some(change) = writer.note.read()? {
            let began = writer.note.path.metadata()?.modified()?;
            let is_remnant = |lock: &Path| {
                let age = modified(lock).and_then(|time| time.duration_since(began).ok());
                age.is_some_and(|age| age < GIT_REMNANT_WINDOW)
            };
            let remnants: Vec<_> = change.locks.iter().filter(|lock| is_remnant(lock)).collect();
            break_locks(remnants).await?;
            writer.note.write(&change)?;
            writer.undo(&change).await?;
        }
        Ok(writer)
    }

    /// Does `work`, which makes `change`.
    pub async fn make<T>(
        &self,
        change: Change,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if let Some(lock) = lasting(change.locks.iter().collect()).await.first() {
            bail!(
                "`{}` exists, so git is at work there; let it finish, or remove that file if it crashed",
                lock.display()
            );
        }
        self.note.write(&change)?;
        let result = work.await;
        if result.is_ok() {
            self.note.remove()?;
        } else {
            // Git ended by itself, so any lock is someone else's. The next writer retries the rest.
            let change = Change { locks: Vec::new(), ..change };
            self.note.write(&change)?;
            let _ = self.undo(&change).await;
        }
        result
    }

    async fn undo(&self, change: &Change) -> Result<()> {
        if let Some(update) = &change.update {
            update.undo(self).await?;
        }
        self.note.remove()
    }
}

/// Removes those of `locks` that no running git removes in time.
pub(crate) async fn break_locks(locks: Vec<&PathBuf>) -> Result<()> {
    lasting(locks).await.into_iter().try_for_each(|lock| remove_file(lock))
}

/// The lock files that stay for the whole of [`GIT_LOCK_WAIT`].
async fn lasting(mut locks: Vec<&PathBuf>) -> Vec<&PathBuf> {
    let deadline = Instant::now() + GIT_LOCK_WAIT;
    loop {
        locks.retain(|lock| lock.exists());
        if locks.is_empty() || Instant::now() >= deadline {
            return locks;
        }
        sleep(Duration::from_millis(20)).await;
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
