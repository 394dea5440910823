//! The handle on a database, from which all other handles are made.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::sqlite::{Connection, ExecutionNo, OpenMode, SharedDb};
use crate::{Error, Executions, Inbox, Result, Seq, State, Tasks, Vcs, executions};

/// A database, and one execution in it. Clones are cheap and share their connections.
///
/// The connections live on their own threads, so a handle works from any runtime, or from several.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> smithers_db::Result<()> {
/// let db = smithers_db::Db::in_memory().await?;
/// let nightly = db.with_execution("nightly");
/// nightly.state().set("phase", "review").await?;
/// assert_eq!(db.state().get::<String>("phase").await?, None);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Db {
    pub(crate) shared: Arc<SharedDb>,
    pub(crate) execution: Arc<str>,
}

impl Db {
    /// Opens the database at `path`, creating it and its folders if need be.
    ///
    /// Only its owner can read a new file. An existing one may hold another application's tables.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::connect(SharedDb::file(path.as_ref(), OpenMode::Create)?, OpenMode::Create).await
    }

    /// Opens the database at `path`, and gives [`Error::Missing`] rather than create one.
    pub async fn open_existing(path: impl AsRef<Path>) -> Result<Self> {
        Self::connect(SharedDb::file(path.as_ref(), OpenMode::Existing)?, OpenMode::Existing).await
    }

    /// A new database that lasts as long as its handles do.
    pub async fn in_memory() -> Result<Self> {
        Self::connect(SharedDb::memory(), OpenMode::Create).await
    }

    async fn connect(shared: Arc<SharedDb>, mode: OpenMode) -> Result<Self> {
        shared.prepare(mode).await?;
        Ok(Self { shared, execution: "default".into() })
    }

    /// A handle on another execution of this database. Any text is a valid id.
    #[must_use]
    pub fn with_execution(&self, id: impl Into<String>) -> Self {
        Self { shared: Arc::clone(&self.shared), execution: id.into().into() }
    }

    /// The execution that this handle reads and writes: `default`, unless another was chosen.
    pub fn execution_id(&self) -> &str {
        &self.execution
    }

    /// The file's canonical path, or `None` in memory.
    pub fn path(&self) -> Option<&Path> {
        self.shared.path()
    }

    /// The execution's keys and their history.
    pub fn state(&self) -> State {
        State { db: self.clone() }
    }

    /// The execution's tasks.
    pub fn tasks(&self) -> Tasks {
        Tasks { db: self.clone() }
    }

    /// The execution's reports.
    pub fn vcs(&self) -> Vcs {
        Vcs { db: self.clone() }
    }

    /// Every execution of the database.
    pub fn executions(&self) -> Executions {
        Executions { db: self.clone() }
    }

    /// Messages for the process that runs the execution.
    pub fn inbox(&self) -> Inbox {
        Inbox { db: self.clone() }
    }

    /// Waits for queued writes, then lets go of the file, which folds its write-ahead log into it.
    ///
    /// No write needs this to be durable. Other handles stay usable and reconnect on demand, and
    /// the file stays open if this process is running an execution in it.
    pub async fn close(&self) -> Result<()> {
        self.shared.close().await
    }

    /// Reads the execution's rows, once its engine has written those that it holds in memory.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection, ExecutionNo) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.backend().flush().await?;
        let execution = Arc::clone(&self.execution);
        self.shared
            .read(move |connection| {
                let number = executions::number_of(connection, &execution)?;
                query(connection, number.unwrap_or(ExecutionNo::EMPTY))
            })
            .await
    }

    /// Queues a transaction on an execution that nobody owns.
    ///
    /// `work` gets the next unused value of the execution's clock, to number its rows from.
    pub(crate) fn write<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Connection, ExecutionNo, Seq) -> Result<T> + Send + 'static,
    {
        let db = self.clone();
        self.shared.write(move |connection| {
            let (number, clock) = executions::create(connection, &db.execution)?;
            // The write lock is held by now, so an owner who comes later sees this write.
            match db.shared.owner(&db.execution)? {
                Some(pid) => Err(Error::Owned { execution: db.execution_id().into(), pid }),
                None => work(connection, number, clock + 1),
            }
        })
    }
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Db")
            .field("path", &self.path())
            .field("execution", &self.execution)
            .finish()
    }
}
