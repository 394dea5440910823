//! What all of a process's handles on one database share.

use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::file::Pinned;
use super::migrate::migrate;
use super::worker::{Link, Worker};
use super::{Connection, Mode};
use crate::Result;
use crate::journal::{Commit, Owners};
use crate::lock::Locks;

/// The files that are open. Sharing them gives each one writer, and one list of owners.
static OPEN: Mutex<Vec<(Pinned, Weak<Store>)>> = Mutex::new(Vec::new());

pub(crate) struct Store {
    file: Option<Pinned>,
    writer: Worker,
    /// Started by the first read. A database in memory has only the writer's connection.
    reader: OnceLock<Worker>,
    pub owners: Owners,
    /// Makes this process's `update`s take turns, so that only other processes cause retries.
    pub updating: tokio::sync::Mutex<()>,
}

impl Store {
    pub fn memory() -> Arc<Self> {
        Self::new(None)
    }

    pub fn file(path: &Path, mode: Mode) -> Result<Arc<Self>> {
        let mut open = OPEN.lock();
        let file = Pinned::database(path, mode)?;
        open.retain(|(_, store)| store.strong_count() > 0);
        let shared = open.iter().filter(|(other, _)| *other == file).find_map(|(_, s)| s.upgrade());
        Ok(shared.unwrap_or_else(|| {
            let store = Self::new(Some(file.clone()));
            open.push((file, Arc::downgrade(&store)));
            store
        }))
    }

    fn new(file: Option<Pinned>) -> Arc<Self> {
        Arc::new(Self {
            writer: Worker::start("smithers-writer", file.clone()),
            file,
            reader: OnceLock::new(),
            owners: Owners::default(),
            updating: tokio::sync::Mutex::new(()),
        })
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| file.path.as_path())
    }

    /// The process that owns `execution`, if any does.
    pub fn owner(&self, execution: &str) -> Result<Option<u32>> {
        if self.owners.contains(execution) {
            return Ok(Some(std::process::id()));
        }
        self.path().map_or(Ok(None), |path| Locks::new(path, execution).owner())
    }

    /// Connects, and brings the format up to date.
    pub async fn prepare(&self, mode: Mode) -> Result<()> {
        self.writer.call(move |link| migrate(link.connection()?, mode)).await
    }

    /// Queues `work` at once, as a transaction of its own.
    pub fn write<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    {
        self.writer.call(move |link| link.connection()?.transaction(work))
    }

    /// Queues a journal's commit at once.
    pub fn commit(&self, commit: Commit) -> impl Future<Output = Result<()>> + use<> {
        self.writer.commit(commit)
    }

    /// Runs `query` once the writes that this process has queued so far are done.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker = if self.file.is_some() {
            self.settle().await?;
            self.reader.get_or_init(|| Worker::start("smithers-reader", self.file.clone()))
        } else {
            &self.writer
        };
        worker.call(move |link| query(link.connection()?)).await
    }

    /// Rewrites the file without its free pages, by way of a copy on disk.
    pub async fn vacuum(&self) -> Result<()> {
        let sql = "PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY;
                   PRAGMA wal_checkpoint(TRUNCATE)";
        self.writer.call(move |link| link.connection()?.run_once(sql)).await
    }

    /// Waits for the writes that are queued now.
    pub async fn settle(&self) -> Result<()> {
        if self.writer.is_idle() { Ok(()) } else { self.writer.call(|_| Ok(())).await }
    }

    pub async fn close(&self) -> Result<()> {
        // An open file keeps its inode number to itself, which is how an owner knows it again.
        if self.file.is_none() || !self.owners.is_empty() {
            return self.settle().await;
        }
        if let Some(reader) = self.reader.get() {
            reader.call(Link::close).await?;
        }
        self.writer.call(Link::close).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sqlite::args;
    use crate::{Batch, Db, Error, NewReport};

    /// SQLite reports its page limit just as it does a full disk.
    async fn limit_pages(db: &Db, pragma: &'static str) {
        db.store.writer.call(|link| link.connection()?.run_once(pragma)).await.unwrap();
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
        assert_eq!(attached.clock, 1);
        attached.journal.commit(report(2, 1 << 20)).await.unwrap();
    }

    #[tokio::test]
    async fn every_commit_is_synced_to_a_write_ahead_log() {
        let folder = tempfile::tempdir().unwrap();
        let db = Db::open(folder.path().join("test.db")).await.unwrap();
        let sql = "SELECT * FROM pragma_journal_mode, pragma_synchronous";
        let settings = db.store.write(|connection: &mut Connection| connection.row(sql, args![]));
        assert_eq!(settings.await, Ok(Some(("wal".to_owned(), 2))));
    }
}
