//! The engine's side: owning an execution, committing to it, and reading it back on resume.

mod attach;
pub(crate) mod caught;
mod commit;
mod live;
pub(crate) mod nodes;
mod rows;

use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Weak};

pub use attach::Attached;
pub use caught::CAUGHT_FAILURES;
pub(crate) use commit::{Commit, commit_together};
pub use live::Live;
pub(crate) use live::OwnedExecutions;
pub use rows::*;

use crate::engine::{Ledger, Past};
use crate::sqlite::{Connection, ExecutionNo};
use crate::{Message, Result, Spend, inbox, tasks};
use commit::Lease;
use live::Registration;

/// The owner's way to write an execution. See [`Db::attach`](crate::Db::attach).
///
/// Its reads see every commit that was submitted before them.
///
/// Dropping it writes nothing, just like a crash, and frees the execution: at once for this
/// process, and for others as soon as the commits already submitted are on disk.
pub struct Journal {
    lease: Arc<Lease>,
    children_lock: Option<Arc<File>>,
    registration: Registration,
}

impl Journal {
    /// Resolves when `batch` is synced. Batches reach the disk in call order, even if their futures
    /// are dropped. One whose future is kept and never polled waits for the next use of the database.
    ///
    /// Once a commit has failed, all later ones of this journal fail in the same way.
    pub fn commit(&self, batch: Batch) -> impl Future<Output = Result<()>> + Send + use<> {
        self.lease.shared.commit(Commit { lease: Arc::clone(&self.lease), batch })
    }

    /// The children of each of `parents`, in id order. Where there are
    /// [iterations](NodeKind::Iteration), only the newest one and what follows it.
    pub async fn children(&self, parents: &[Seq]) -> Result<Vec<NodeRow>> {
        let parents = parents.to_vec();
        self.read(move |connection, number| nodes::children(connection, number, &parents)).await
    }

    /// The state as it was at each of `cursors`.
    pub async fn past(&self, cursors: &[Seq]) -> Result<Past> {
        let cursors = cursors.to_vec();
        self.read(move |connection, number| Past::load(connection, number, cursors)).await
    }

    /// The signals with these keys: as they are now, and as they were at each of `cursors`.
    pub async fn signals(&self, keys: Vec<String>, cursors: &[Seq]) -> Result<(Ledger, Past)> {
        let cursors = cursors.to_vec();
        self.read(move |connection, number| Past::load_signals(connection, number, &keys, cursors))
            .await
    }

    /// What the tasks from `since` on have spent.
    pub async fn spend(&self, since: Seq) -> Result<Spend> {
        self.read(move |connection, number| tasks::table::spend(connection, number, since)).await
    }

    /// What has been spent below `node`, whatever its path was at the time.
    ///
    /// The tasks in `earlier` belong to trees that were given up, so they count by `path`.
    pub async fn spend_below(&self, node: Seq, path: &str, earlier: Range<Seq>) -> Result<Spend> {
        let path = path.to_owned();
        self.read(move |connection, number| {
            tasks::table::spend_below(connection, number, node, &path, earlier)
        })
        .await
    }

    /// How many tasks from `since` on have completed.
    ///
    /// It takes the tasks before `since` from a running total, so commit each task as completed
    /// only once.
    pub async fn count_done(&self, since: Seq) -> Result<u64> {
        self.read(move |connection, number| tasks::table::count_done(connection, number, since))
            .await
    }

    /// How many failures have been caught from the moment `since` on.
    pub async fn count_caught(&self, since: Seq) -> Result<u64> {
        self.read(move |connection, number| caught::count(connection, number, since)).await
    }

    /// The messages that no [`Batch::handled`] has named yet, oldest first. Each that cannot be
    /// read is an error in its place.
    ///
    /// The future does not hold the execution's lock.
    pub fn inbox(
        &self,
    ) -> impl Future<Output = Result<Vec<(i64, Result<Message>)>>> + Send + use<> {
        let number = self.lease.number;
        let shared = Arc::clone(&self.lease.shared);
        async move { shared.read(move |connection| inbox::unhandled(connection, number)).await }
    }

    /// Whether `node` has started and not ended. The future does not hold the execution's lock.
    pub fn is_open(&self, node: Seq) -> impl Future<Output = Result<bool>> + Send + use<> {
        let number = self.lease.number;
        let shared = Arc::clone(&self.lease.shared);
        async move { shared.read(move |connection| inbox::is_open(connection, number, node)).await }
    }

    /// A locked file for watchdogs to inherit: the next owner waits until all have closed it.
    /// `None` in memory.
    pub fn children_lock(&self) -> Option<Arc<File>> {
        self.children_lock.clone()
    }

    /// Routes all of this process's handles on the execution through `live`.
    pub fn set_live(&self, live: Weak<dyn Live>) {
        self.registration.set_live(live);
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection, ExecutionNo) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let number = self.lease.number;
        self.lease.shared.read(move |connection| query(connection, number)).await
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Journal").field(&self.registration.db).finish()
    }
}
