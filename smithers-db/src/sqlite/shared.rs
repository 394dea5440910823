//! What all of a process's handles on one database share.

use std::any::Any;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::file::FileIdentity;
use super::migrate::migrate;
use super::worker::{LazyConnection, Worker};
use super::{Connection, OpenMode};
use crate::Result;
use crate::journal::{Commit, OwnedExecutions};
use crate::lock::Locks;

/// The files that are open. Sharing them gives each one writer, and one list of owned
/// executions.
static OPEN: Mutex<Vec<(FileIdentity, Weak<SharedDb>)>> = Mutex::new(Vec::new());

pub(crate) struct SharedDb {
    file: Option<FileIdentity>,
    writer: Worker,
    /// Keeps reads from holding up an execution's commits, so it starts only once one is owned. A
    /// database in memory has only the writer's connection.
    reader: OnceLock<Worker>,
    pub owned: OwnedExecutions,
    /// Makes this process's `update`s take turns, so that only other processes cause retries.
    pub update_lock: tokio::sync::Mutex<()>,
    pub companion: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl SharedDb {
    pub fn memory() -> Arc<Self> {
        Self::new(None)
    }

    pub fn file(path: &Path, mode: OpenMode) -> Result<Arc<Self>> {
        let mut open = OPEN.lock();
        let file = FileIdentity::database(path, mode)?;
        open.retain(|(_, shared)| shared.strong_count() > 0);
        for (other, shared) in open.iter() {
            if *other == file
                && let Some(shared) = shared.upgrade()
            {
                return Ok(shared);
            }
        }
        let shared = Self::new(Some(file.clone()));
        open.push((file, Arc::downgrade(&shared)));
        Ok(shared)
    }

    fn new(file: Option<FileIdentity>) -> Arc<Self> {
        Arc::new(Self {
            writer: Worker::start("smithers-writer", file.clone()),
            file,
            reader: OnceLock::new(),
            owned: OwnedExecutions::default(),
            update_lock: tokio::sync::Mutex::new(()),
            companion: OnceLock::new(),
        })
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| file.path.as_path())
    }

    /// The process that owns `execution`, if any does.
    pub fn owner(&self, execution: &str) -> Result<Option<u32>> {
        if self.owned.contains(execution) {
            return Ok(Some(std::process::id()));
        }
        match self.path() {
            Some(path) => Locks::new(path, execution).owner(),
            None => Ok(None),
        }
    }

    /// Connects, and brings the format up to date.
    pub async fn prepare(&self, mode: OpenMode) -> Result<()> {
        self.writer.call(move |lazy| migrate(lazy.connection()?, mode)).await
    }

    /// Queues `work` at once, as a transaction of its own.
    pub fn write<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    {
        self.writer.call(move |lazy| lazy.connection()?.transaction(work))
    }

    /// Gives a journal's commit its place in the order at once.
    pub fn commit(&self, commit: Commit) -> impl Future<Output = Result<()>> + use<> {
        self.writer.commit(commit)
    }

    /// Runs `query` once the writes that this process has queued so far are done.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker = if self.file.is_some() && !self.owned.is_empty() {
            self.settle().await?;
            self.reader.get_or_init(|| Worker::start("smithers-reader", self.file.clone()))
        } else {
            &self.writer
        };
        worker.call(move |lazy| query(lazy.connection()?)).await
    }

    /// Rewrites the file without its free pages, by way of a copy on disk.
    pub async fn vacuum(&self) -> Result<()> {
        let sql = "PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY;
                   PRAGMA wal_checkpoint(TRUNCATE)";
        self.writer.call(move |lazy| lazy.connection()?.run_once(sql)).await
    }

    /// Waits for the writes that are queued now.
    pub async fn settle(&self) -> Result<()> {
        if self.writer.is_idle() { Ok(()) } else { self.writer.call(|_| Ok(())).await }
    }

    pub async fn close(&self) -> Result<()> {
        // A running execution recognises its file by the inode number. Once the file is closed, it
        // could be deleted and another could get that number, so it stays open.
        if self.file.is_none() || !self.owned.is_empty() {
            return self.settle().await;
        }
        if let Some(reader) = self.reader.get() {
            reader.call(LazyConnection::close).await?;
        }
        self.writer.call(LazyConnection::close).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Batch;
    use crate::sqlite::args;
    use crate::{Db, Error, NewReport};

    /// SQLite reports its page limit just as it does a full disk.
    async fn limit_pages(db: &Db, pragma: &'static str) {
        db.shared.writer.call(|lazy| lazy.connection()?.run_once(pragma)).await.unwrap();
    }

    #[tokio::test]
    async fn a_full_disk_is_named_and_the_execution_resumes_once_there_is_room() {
        let folder = tempfile::tempdir().unwrap();
        let db = Db::open(folder.path().join("test.db")).await.unwrap();
        let report = |id, size| {
            let report = NewReport::new("note", "title").content("x".repeat(size));
            Batch { reports: vec![(id, report)], ..Batch::default() }
        };
        let journal = db.attach(None).await.unwrap().journal;
        limit_pages(&db, "PRAGMA max_page_count = 50").await;
        journal.commit(report(1, 10)).await.unwrap();
        let error = journal.commit(report(2, 1 << 20)).await.unwrap_err();
        assert!(matches!(error, Error::DiskFull { .. }), "{error}");
        assert_eq!(journal.commit(report(3, 10)).await, Err(error));

        drop(journal);
        limit_pages(&db, "PRAGMA max_page_count = 5000").await;
        let attached = db.attach(None).await.unwrap();
        assert_eq!(attached.moment, 1);
        attached.journal.commit(report(2, 1 << 20)).await.unwrap();
    }

    #[tokio::test]
    async fn commits_that_nobody_polls_reach_the_disk_in_order_and_hold_nothing_up() {
        let folder = tempfile::tempdir().unwrap();
        let db = Db::open(folder.path().join("test.db")).await.unwrap();
        let report =
            |id| Batch { reports: vec![(id, NewReport::new("note", "title"))], ..Batch::default() };
        let journal = db.attach(None).await.unwrap().journal;
        let count = || {
            let sql = "SELECT count(*) FROM smithers_reports";
            db.shared.read(|connection| connection.scalar::<i64>(sql, args![]))
        };
        for round in 1..=100 {
            let held = journal.commit(report(2 * round - 1));
            assert_eq!(count().await, Ok(Some(2 * round - 1)));
            drop(journal.commit(report(2 * round)));
            assert_eq!(count().await, Ok(Some(2 * round)));
            assert_eq!(held.await, Ok(()));
        }

        // With no later job to prompt it, a dropped commit must still end and free the lock.
        drop(journal.commit(report(201)));
        drop(journal);
        while db.shared.owner(db.execution_id()).unwrap().is_some() {
            tokio::task::yield_now().await;
        }
    }

    #[tokio::test]
    async fn every_commit_is_synced_to_a_write_ahead_log() {
        let folder = tempfile::tempdir().unwrap();
        let db = Db::open(folder.path().join("test.db")).await.unwrap();
        let sql = "SELECT * FROM pragma_journal_mode, pragma_synchronous";
        let settings = db.shared.write(|connection: &mut Connection| connection.row(sql, args![]));
        assert_eq!(settings.await, Ok(Some(("wal".to_owned(), 2))));
    }
}
