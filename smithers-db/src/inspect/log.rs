//! All of a run's transcripts as one stream.

use jiff::Timestamp;
use serde::Serialize;

use super::Inspection;
use crate::sqlite::{Scope, args, from_json};
use crate::time::timestamp;
use crate::{Db, Entry, Millis, Result, Seq, TaskId};

const BATCH: u32 = 256;

/// An [`Entry`], and where it comes from.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogEntry {
    /// The task.
    pub task: TaskId,
    /// The task's path.
    pub path: String,
    /// When it arrived.
    pub at: Timestamp,
    /// What it says.
    #[serde(flatten)]
    pub entry: Entry,
}

/// A reader of transcripts: what there was at first task by task, then the rest as it arrives.
#[derive(Debug)]
pub struct Log {
    db: Db,
    path: String,
    /// The first and the last task to read.
    tasks: (Seq, Seq),
    /// The last task and position read, until the first part is over.
    backlog: Option<(Seq, i64)>,
    /// The row up to which entries belong to the first part, or have been read.
    row: i64,
    /// Whether there can be more than the first part.
    is_live: bool,
}

macro_rules! entries_where {
    ($filter:literal) => {
        concat!(
            "SELECT line.rowid, line.task, position, path, at, entry
             FROM smithers_transcript AS line CROSS JOIN smithers_tasks ON slot = +line.task
             WHERE instr(path, ?1) AND ",
            $filter,
            " LIMIT ?5"
        )
    };
}

impl Inspection {
    /// The transcripts of the tasks whose path contains `path`: all of them, or only `task`.
    pub async fn log(&self, path: &str, task: Option<TaskId>) -> Result<Log> {
        let tasks = task.map_or((0, Seq::MAX), |task| (task.seq(), task.seq()));
        let row = self.db.read(move |connection, scope| {
            connection.scalar(
                "SELECT coalesce(max(+rowid), 0) FROM smithers_transcript WHERE task BETWEEN ? AND ?",
                args![scope.slot(tasks.0), scope.slot(tasks.1)],
            )
        });
        let (row, backlog) = (row.await?.unwrap_or_default(), Some((tasks.0, -1)));
        Ok(Log {
            db: self.db.clone(),
            path: path.into(),
            tasks,
            backlog,
            row,
            is_live: self.is_live(),
        })
    }

    /// How many entries the transcript of `task` has.
    pub async fn transcript_length(&self, task: TaskId) -> Result<i64> {
        let last = self.db.read(move |connection, scope| {
            connection.scalar::<i64>(
                "SELECT position FROM smithers_transcript WHERE task = ?
                 ORDER BY position DESC LIMIT 1",
                args![scope.slot(task.seq())],
            )
        });
        Ok(last.await?.map_or(0, |last| last + 1))
    }
}

impl Log {
    /// The next few entries. None means that there are no more for now.
    pub async fn more(&mut self) -> Result<Vec<LogEntry>> {
        let mut entries = self.read().await?;
        if entries.is_empty() && self.is_live && self.backlog.take().is_some() {
            entries = self.read().await?;
        }
        Ok(entries)
    }

    async fn read(&mut self) -> Result<Vec<LogEntry>> {
        let (path, (first, last), backlog, row) =
            (self.path.clone(), self.tasks, self.backlog, self.row);
        let rows = self.db.read(move |connection, scope| {
            let (task, position) = backlog.unwrap_or((first, -1));
            let sql = match backlog {
                Some(_) => entries_where!(
                    "(task, position) > (?2, ?6) AND task <= ?3 AND +line.rowid <= ?4
                     ORDER BY task, position"
                ),
                None => entries_where!(
                    "+task BETWEEN ?2 AND ?3 AND position > ?6 AND line.rowid > ?4
                     ORDER BY line.rowid"
                ),
            };
            let arguments = args![path, scope.slot(task), scope.slot(last), row, BATCH, position];
            connection.rows::<(i64, i64, i64, String, Millis, String)>(sql, arguments)
        });
        let decode = |(row, task, position, path, at, entry): (_, _, _, _, _, String)| {
            let task = Scope::seq(task);
            match &mut self.backlog {
                Some(backlog) => *backlog = (task, position),
                None => self.row = row,
            }
            let (task, at) = (TaskId::new(task), timestamp(at));
            Ok(LogEntry { task, path, at, entry: from_json(&entry)? })
        };
        rows.await?.into_iter().map(decode).collect()
    }
}
