//! A directory that checkpoints are taken of.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Instant, SystemTime};

use anyhow::Result;
use tokio::sync::Mutex;

use crate::checkpoint::Checkpoint;
use crate::scan::Scanner;
use crate::store::Store;
use crate::take_back::clear_abandoned;
use crate::user_repository::UserRepository;

/// A directory whose files a [`Store`] records. Clones share their scans.
#[derive(Clone)]
pub struct WorkTree {
    store: Store,
    state: Arc<WorkTreeState>,
}

pub(crate) struct WorkTreeState {
    root: PathBuf,
    is_repository: bool,
    scans_begun: AtomicU64,
    turn: Mutex<Turn>,
}

/// What one caller at a time may use.
struct Turn {
    scanner: Scanner,
    /// The newest checkpoint, and how many scans had begun once its own had.
    newest: Option<(u64, Checkpoint)>,
    scanned_at: Instant,
}

impl WorkTreeState {
    pub async fn open(
        store: &Store,
        root: PathBuf,
        repository: Option<UserRepository>,
    ) -> Result<Self> {
        clear_abandoned(&root);
        let is_repository = repository.is_some();
        let scanner = Scanner::open(store, root.clone(), repository).await?;
        let turn = Mutex::new(Turn { scanner, newest: None, scanned_at: Instant::now() });
        Ok(Self { root, is_repository, scans_begun: AtomicU64::new(0), turn })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn last_scanned(&self) -> Instant {
        self.turn.try_lock().map_or_else(|_| Instant::now(), |turn| turn.scanned_at)
    }

    /// It does nothing during a scan.
    pub fn drop_cache(&self) {
        if let Ok(mut turn) = self.turn.try_lock() {
            turn.scanner.drop_cache();
        }
    }
}

impl WorkTree {
    pub(crate) fn new(store: Store, state: Arc<WorkTreeState>) -> Self {
        Self { store, state }
    }

    /// The store that its checkpoints are in.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Its top folder. The paths of its checkpoints are relative to this.
    pub fn root(&self) -> &Path {
        &self.state.root
    }

    /// Whether it is the work tree of a git repository.
    pub fn is_repository(&self) -> bool {
        self.state.is_repository
    }

    /// How many scans have begun.
    pub fn scans(&self) -> u64 {
        self.state.scans_begun.load(Ordering::SeqCst)
    }

    /// Records the files as they are now.
    ///
    /// Any scan that begins after this call will do, so all who call during one scan share the next.
    pub async fn checkpoint(&self) -> Result<Checkpoint> {
        let begun_before = self.scans();
        let mut turn = self.state.turn.lock().await;
        if let Some((number, checkpoint)) = &turn.newest
            && *number > begun_before
        {
            return Ok(checkpoint.clone());
        }
        let number = self.state.scans_begun.fetch_add(1, Ordering::SeqCst) + 1;
        let checkpoint = turn.scanner.scan(&self.store).await?;
        turn.scanned_at = Instant::now();
        turn.newest = Some((number, checkpoint.clone()));
        Ok(checkpoint)
    }

    /// If not, nothing that a checkpoint would hold has been written or removed since `time`.
    pub async fn may_have_changed_since(&self, time: SystemTime) -> bool {
        self.state.turn.lock().await.scanner.may_have_changed_since(time).await
    }

    /// The last checkpoint that this process took, however long ago.
    pub async fn newest_checkpoint(&self) -> Option<Checkpoint> {
        let turn = self.state.turn.lock().await;
        turn.newest.as_ref().map(|(_, checkpoint)| checkpoint.clone())
    }

    /// Keeps the files of `checkpoint`, which an earlier process took, in the checkpoints that follow.
    ///
    /// One that has come to be ignored would otherwise look deleted, if that process's index is gone.
    pub async fn continue_from(&self, checkpoint: &Checkpoint) {
        self.state.turn.lock().await.scanner.continue_from(checkpoint);
    }

    /// Leaves out of later checkpoints the files that have come to be ignored.
    ///
    /// A file that one checkpoint has is otherwise in all that follow, whatever the rules say then.
    /// That keeps a new rule from hiding a change, or from looking like a deletion.
    pub async fn forget_ignored_files(&self) -> Result<()> {
        self.state.turn.lock().await.scanner.forget_ignored_files(&self.store).await
    }
}
