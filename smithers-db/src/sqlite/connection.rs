//! One blocking connection, for use on a worker's thread.
//!
//! Each command costs a round trip to sqlx's own thread. So statements that return nothing are
//! deferred, and travel together as one cached script.

use std::mem::take;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use libsqlite3_sys::{SQLITE_BUSY, SQLITE_FULL, SQLITE_IOERR_SHMSIZE, SQLITE_NOTADB};
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteRow};
use sqlx::{
    Arguments as _, AssertSqlSafe, ConnectOptions, Connection as _, Encode, FromRow, SqlSafeStr,
    Sqlite, SqliteConnection, Type,
};

use super::file::FileIdentity;
use crate::{Error, Result};

/// What errors call a database that has no file.
pub(super) const MEMORY: &str = ":memory:";
/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
/// The rows in one statement of a large insert.
const CHUNK_ROWS: usize = 256;
/// A script with more values than this is not cached: it is large, and unlikely to recur.
const CACHED_VALUES: usize = 512;

/// The values for a statement's parameters.
#[derive(Default)]
pub(crate) struct Arguments(SqliteArguments);

impl Arguments {
    pub fn bind<'t>(&mut self, value: impl Encode<'t, Sqlite> + Type<Sqlite>) -> &mut Self {
        self.0.add(value).expect("text, bytes and signed integers always encode");
        self
    }
}

macro_rules! args {
    () => { $crate::sqlite::Arguments::default() };
    ($($value:expr),+ $(,)?) => {{
        let mut arguments = $crate::sqlite::Arguments::default();
        $(arguments.bind($value);)+
        arguments
    }};
}
pub(crate) use args;

/// An `INSERT` for any number of rows.
pub(crate) struct Insert {
    /// Everything up to and including `VALUES`.
    pub head: &'static str,
    /// One row's parameters, in brackets.
    pub row: &'static str,
    /// A conflict clause, or nothing.
    pub tail: &'static str,
}

pub(crate) struct Connection {
    sqlite: SqliteConnection,
    file: Option<FileIdentity>,
    /// The write-ahead log, once a transaction has created it.
    log: Option<FileIdentity>,
    /// The deferred statements, whose values are in `arguments`.
    script: String,
    arguments: Arguments,
}

impl Connection {
    pub(super) fn open(file: Option<&FileIdentity>) -> Result<Self> {
        if let Some(file) = file {
            file.check()?;
        }
        let name = file.map_or(Path::new(MEMORY), |file| &file.path);
        let options = SqliteConnectOptions::new()
            .filename(name)
            .busy_timeout(BUSY_TIMEOUT)
            .pragma("synchronous", "FULL")
            .pragma("temp_store", "MEMORY")
            .row_buffer_size(1024)
            .disable_statement_logging();
        Ok(Self {
            sqlite: block_on(options.connect()).map_err(|error| convert_error(name, &error))?,
            file: file.cloned(),
            log: None,
            script: String::new(),
            arguments: Arguments::default(),
        })
    }

    pub(super) fn close(self) -> Result<()> {
        let name = self.name().to_owned();
        block_on(self.sqlite.close()).map_err(|error| convert_error(&name, &error))
    }

    pub(super) fn name(&self) -> &Path {
        self.file.as_ref().map_or(Path::new(MEMORY), |file| &file.path)
    }

    /// Lets readers and the writer work at once.
    pub(super) fn use_write_ahead_log(&mut self) -> Result<()> {
        let deadline = Instant::now() + BUSY_TIMEOUT;
        loop {
            match block_on(sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&mut self.sqlite)) {
                Ok(_) => return Ok(()),
                // This statement ignores the busy timeout.
                Err(error) if has_code(&error, SQLITE_BUSY) && Instant::now() < deadline => {
                    sleep(Duration::from_millis(fastrand::u64(1..10)));
                }
                Err(error) => return Err(convert_error(self.name(), &error)),
            }
        }
    }

    /// Runs `work` with the write lock, and commits unless it fails.
    pub(super) fn transaction<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        for file in self.file.iter().chain(&self.log) {
            file.check()?;
        }
        self.defer("BEGIN IMMEDIATE", |arguments| arguments);
        let outcome = work(self).and_then(|value| {
            self.defer("COMMIT", |arguments| arguments);
            self.flush().map(|()| value)
        });
        if outcome.is_err() {
            self.script.clear();
            self.arguments = Arguments::default();
            // This fails if the transaction never began, or if SQLite has already rolled it back.
            let _ = self.run_once("ROLLBACK");
        } else if let (Some(file), None) = (&self.file, &self.log) {
            let mut log = file.path.clone().into_os_string();
            log.push("-wal");
            self.log = FileIdentity::new(log.into()).ok();
        }
        outcome
    }

    /// Adds a statement to the transaction's script. Its parameters must be plain `?`s.
    pub fn defer(
        &mut self,
        sql: &'static str,
        bind: impl FnOnce(&mut Arguments) -> &mut Arguments,
    ) {
        self.script.push_str(sql);
        self.script.push(';');
        bind(&mut self.arguments);
    }

    /// Adds `rows` to the transaction, in few statements.
    pub fn insert<R>(
        &mut self,
        insert: &Insert,
        rows: Vec<R>,
        mut bind: impl FnMut(&mut Arguments, R),
    ) -> Result<()> {
        let mut rows = rows.into_iter();
        while rows.len() > 0 {
            let count = rows.len().min(CHUNK_ROWS);
            // A full chunk is sent as a script of its own. Its text is then the same every time,
            // so SQLite prepares it only once.
            let is_full = count == CHUNK_ROWS;
            if is_full {
                self.flush()?;
            }
            self.script.push_str(insert.head);
            for row in rows.by_ref().take(count) {
                self.script.extend([insert.row, ","]);
                bind(&mut self.arguments, row);
            }
            self.script.pop();
            self.script.extend([insert.tail, ";"]);
            if is_full {
                self.send(true)?;
            }
        }
        Ok(())
    }

    /// Runs statements that are not worth caching.
    pub fn run_once(&mut self, sql: &'static str) -> Result<()> {
        self.flush()?;
        let outcome = block_on(sqlx::raw_sql(sql).execute(&mut self.sqlite));
        outcome.map(drop).map_err(|error| convert_error(self.name(), &error))
    }

    /// The rows of a query, as tuples.
    pub fn rows<R>(&mut self, sql: impl SqlSafeStr, arguments: Arguments) -> Result<Vec<R>>
    where
        R: for<'r> FromRow<'r, SqliteRow>,
    {
        self.flush()?;
        block_on(sqlx::query_with(sql, arguments.0).fetch_all(&mut self.sqlite))
            .and_then(|rows| rows.into_iter().map(|row| R::from_row(&row)).collect())
            .map_err(|error| convert_error(self.name(), &error))
    }

    /// The row of a query that gives at most one.
    pub fn row<R>(&mut self, sql: &'static str, arguments: Arguments) -> Result<Option<R>>
    where
        R: for<'r> FromRow<'r, SqliteRow>,
    {
        Ok(self.rows(sql, arguments)?.pop())
    }

    /// The same for a row with one column.
    pub fn scalar<T>(&mut self, sql: &'static str, arguments: Arguments) -> Result<Option<T>>
    where
        (T,): for<'r> FromRow<'r, SqliteRow>,
    {
        Ok(self.row(sql, arguments)?.map(|(value,)| value))
    }

    fn flush(&mut self) -> Result<()> {
        if self.script.is_empty() {
            return Ok(());
        }
        self.send(self.arguments.0.len() <= CACHED_VALUES)
    }

    fn send(&mut self, cache: bool) -> Result<()> {
        // The script is made of `&'static str`s only.
        let script = AssertSqlSafe(take(&mut self.script));
        let query = sqlx::query_with(script, take(&mut self.arguments).0).persistent(cache);
        let outcome = block_on(query.execute(&mut self.sqlite));
        outcome.map(drop).map_err(|error| convert_error(self.name(), &error))
    }
}

/// Whether SQLite gave this result code, or one that extends it.
fn has_code(error: &sqlx::Error, code: i32) -> bool {
    let given = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
    given.is_some_and(|given| given == code || given & 0xff == code)
}

fn convert_error(path: &Path, error: &sqlx::Error) -> Error {
    let path = path.to_owned();
    if has_code(error, SQLITE_FULL) || has_code(error, SQLITE_IOERR_SHMSIZE) {
        return Error::DiskFull { path };
    }
    if has_code(error, SQLITE_NOTADB) {
        return Error::NotADatabase { path };
    }
    let cause = match error.as_database_error() {
        Some(_) if has_code(error, SQLITE_BUSY) => {
            "another process keeps it locked; end or continue that process".into()
        }
        Some(error) => error.message().into(),
        None => error.to_string(),
    };
    Error::Storage { path, cause }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TaskStatus;
    use crate::engine::{Batch, Change, Ledger, NodeKind, NodeRow, Stamp, TaskRow};
    use crate::sqlite::ExecutionNo;

    #[test]
    fn a_steps_batch_is_four_statements_that_travel_together() {
        let node = |id| NodeRow {
            id,
            parent: 0,
            kind: NodeKind::Step,
            label: "Task".into(),
            shape: 0,
            position: 0,
            cursor: id,
            detail: None,
            variables: None,
            reopened: 0,
            started_at: 0,
            end: None,
        };
        let task = |id| TaskRow {
            id,
            node: 1,
            path: "Task".into(),
            iteration: 0,
            component_type: "task".into(),
            component_name: None,
            status: TaskStatus::Running,
            started_at: 0,
            ended: None,
            usage: None,
            error: None,
        };
        let stamp = Stamp { id: 7, transaction: 7, trigger: None, restored: false };
        let batch = Batch {
            nodes: (1..=4).map(node).collect(),
            tasks: (5..=6).map(task).collect(),
            transitions: Ledger::default()
                .apply("n", Change::Set(1.into()), stamp)
                .into_iter()
                .collect(),
            ..Batch::default()
        };
        // There are no tables, so a statement that was sent early would fail.
        let mut connection = Connection::open(None).unwrap();
        batch.write(&mut connection, ExecutionNo(1), None).unwrap();
        assert_eq!(connection.script.matches(';').count(), 4);
    }
}
