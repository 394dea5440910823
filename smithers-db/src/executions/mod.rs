//! The executions of a database: finding, listing and forking them.

mod fork;
mod launch;
mod retire;

use std::collections::HashMap;
use std::fmt;
use std::iter::repeat_with;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

pub use launch::Launch;

use crate::journal::nodes;
use crate::sqlite::{Arguments, Coded, Connection, Scope, args};
use crate::time::timestamp;
use crate::{Db, Error, Millis, NodeKind, NodeRow, Page, Result, Seq};

/// Where an execution stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// A living process owns it.
    Running,
    /// Its tree ended.
    Completed,
    /// The workflow chose to stop.
    Stopped,
    /// An error that nothing caught ended it.
    Failed,
    /// It reached a limit.
    Exhausted,
    /// A signal or a crash ended it.
    Interrupted,
    /// An operator ended it.
    Cancelled,
}

impl Status {
    /// Whether running the execution again starts over, rather than resuming it.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Stopped | Self::Cancelled)
    }

    /// What a recorded status means once its owner is gone.
    pub(crate) fn without_owner(self) -> Self {
        if self == Self::Running { Self::Interrupted } else { self }
    }
}

impl Coded for Status {
    const ALL: &[Self] = &[
        Self::Running,
        Self::Completed,
        Self::Stopped,
        Self::Failed,
        Self::Exhausted,
        Self::Interrupted,
        Self::Cancelled,
    ];
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An execution that has run, or was forked from one.
#[derive(Clone, Debug, PartialEq)]
pub struct Execution {
    /// Its id.
    pub id: String,
    /// Its place in order of creation, for [`Page::after`].
    pub number: i64,
    /// Where it stands. If its process died, this is `Interrupted`.
    pub status: Status,
    /// Why it ended.
    pub reason: Option<String>,
    /// How it was last started.
    pub launch: Option<Launch>,
    /// The process that last owned it.
    pub pid: Option<u32>,
    /// When it first started.
    pub started_at: Timestamp,
    /// When its last run recorded its end.
    pub ended_at: Option<Timestamp>,
    /// The execution that it is a fork of.
    pub forked_from: Option<String>,
}

/// A short random id, in lower case and without characters that are easily confused.
pub fn new_execution_id() -> String {
    const ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
    // The thread's own generator may have been seeded by the application.
    let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    let mut random = fastrand::Rng::with_seed(seed);
    repeat_with(|| char::from(ALPHABET[random.usize(..ALPHABET.len())])).take(10).collect()
}

/// A database's executions. See [`Db::executions`].
///
/// An id that only the library has written to, with no engine, has no status and is not listed.
#[derive(Clone, Debug)]
pub struct Executions {
    pub(crate) db: Db,
}

impl Executions {
    /// The execution with this id.
    pub async fn get(&self, id: &str) -> Result<Option<Execution>> {
        Ok(self.select("id = ?", args![id, 1]).await?.pop())
    }

    /// The executions, newest first.
    pub async fn list(&self, page: Page) -> Result<Vec<Execution>> {
        self.select("number < ?", args![page.after.unwrap_or(i64::MAX), page.limit]).await
    }

    /// The executions whose id starts with `prefix`, newest first.
    pub async fn starting_with(&self, prefix: &str, limit: u32) -> Result<Vec<Execution>> {
        self.select("instr(id, ?) = 1", args![prefix, limit]).await
    }

    /// The newest execution with the same workflow, directory and parameters.
    pub async fn latest_like(&self, launch: &Launch) -> Result<Option<Execution>> {
        let arguments = args![&launch.workflow, launch.dir_bytes(), &launch.params, 1];
        Ok(self.select("workflow = ? AND dir = ? AND params = ?", arguments).await?.pop())
    }

    /// Creates `new_id` as `from` was just before the moment `before`, and leaves `from` untouched.
    ///
    /// Nodes that ended later are open again, and tasks that did have failed. The copy is
    /// `Interrupted`, ready to resume.
    pub async fn fork(&self, from: &str, before: Seq, new_id: &str) -> Result<()> {
        let (from, new_id) = (from.to_owned(), new_id.to_owned());
        self.db.store.write(move |connection| fork::fork(connection, &from, before, &new_id)).await
    }

    /// Every node that is not a fact, in id order, with its id and its path.
    ///
    /// A path is the labels below the root, joined with `/`.
    pub async fn steps(&self, id: &str) -> Result<Vec<(Seq, String, NodeRow)>> {
        let execution = id.to_owned();
        let load = move |connection: &mut Connection, _| {
            let scope = existing(connection, &execution)?;
            nodes::all_but_facts(connection, scope).map(with_paths)
        };
        self.db.with_execution(id).read(load).await
    }

    /// The last of `arguments` is the most rows to give.
    async fn select(&self, filter: &'static str, arguments: Arguments) -> Result<Vec<Execution>> {
        let db = self.db.clone();
        let select = move |connection: &mut Connection| {
            let mut executions = load(connection, filter, arguments)?;
            for execution in &mut executions {
                if execution.status == Status::Running && db.store.owner(&execution.id)?.is_none() {
                    // The owner may have finished, rather than died, since the row was read.
                    if let Some(newer) = load(connection, "id = ?", args![&execution.id, 1])?.pop()
                    {
                        *execution = newer;
                    }
                    execution.status = execution.status.without_owner();
                }
            }
            Ok(executions)
        };
        self.db.store.read(select).await
    }
}

fn with_paths(nodes: Vec<NodeRow>) -> Vec<(Seq, String, NodeRow)> {
    let mut steps: Vec<(Seq, String, NodeRow)> = Vec::with_capacity(nodes.len());
    let mut places: HashMap<Seq, usize> = HashMap::new();
    for node in nodes {
        let path = match places.get(&node.parent).map(|&place| &steps[place]) {
            _ if node.kind == NodeKind::Root => String::new(),
            Some((_, above, parent)) if parent.kind != NodeKind::Root => {
                format!("{above}/{}", node.label)
            }
            _ => node.label.to_string(),
        };
        places.insert(node.id, steps.len());
        steps.push((node.id, path, node));
    }
    steps
}

#[rustfmt::skip]
type Columns = (
    String, i64, u32, Option<String>, Option<u32>, Millis, Option<Millis>, Option<String>,
    Option<String>, Vec<u8>, String, Vec<u8>,
);

fn load(
    connection: &mut Connection,
    filter: &'static str,
    arguments: Arguments,
) -> Result<Vec<Execution>> {
    let sql = format!(
        "SELECT id, number, status, reason, pid, started_at, ended_at, forked_from,
                workflow, coalesce(dir, x''), coalesce(params, ''), coalesce(command, x'')
         FROM smithers_executions WHERE status IS NOT NULL AND {filter}
         ORDER BY number DESC LIMIT ?"
    );
    connection.rows(AssertSqlSafe(sql), arguments)?.into_iter().map(decode).collect()
}

fn decode(columns: Columns) -> Result<Execution> {
    #[rustfmt::skip]
    let (
        id, number, status, reason, pid, started_at, ended_at, forked_from,
        workflow, dir, params, command,
    ) = columns;
    Ok(Execution {
        id,
        number,
        status: Status::from_code(status)?,
        reason,
        launch: workflow.map(|workflow| Launch::decode(workflow, &dir, params, &command)),
        pid,
        started_at: timestamp(started_at),
        ended_at: ended_at.map(timestamp),
        forked_from,
    })
}

/// An execution's scope and clock.
fn find(connection: &mut Connection, id: &str) -> Result<Option<(Scope, Seq)>> {
    let sql = "SELECT number, clock FROM smithers_executions WHERE id = ?";
    Ok(connection.row(sql, args![id])?.map(|(number, clock)| (Scope(number), clock)))
}

pub(crate) fn scope(connection: &mut Connection, id: &str) -> Result<Option<Scope>> {
    Ok(find(connection, id)?.map(|(scope, _)| scope))
}

pub(crate) fn existing(connection: &mut Connection, id: &str) -> Result<Scope> {
    scope(connection, id)?.ok_or_else(|| Error::UnknownExecution { execution: id.into() })
}

/// The scope and clock of an execution, which is added if it is new.
pub(crate) fn create(connection: &mut Connection, id: &str) -> Result<(Scope, Seq)> {
    let sql = "INSERT OR IGNORE INTO smithers_executions (id) VALUES (?)";
    connection.defer(sql, |values| values.bind(id));
    find(connection, id)?.ok_or_else(|| Error::damaged("execution"))
}
