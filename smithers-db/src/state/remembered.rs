//! The keys that a workflow carries from one execution to the next.
//!
//! A row only names the execution that last used its key, so a write to the key costs nothing more,
//! and a kill loses none. When that execution is deleted, the row takes its value over.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde_json::Value;

use super::table::{Table, versions};
use crate::locate::project_of;
use crate::sqlite::{Connection, ExecutionNo, args, from_json, to_json};
use crate::{Db, Launch, Result, Seq};

/// The executions that share remembered keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryScope {
    /// Empty for a run that has no launch.
    workflow: String,
    /// The project's top folder. Empty if the database is in it, so that the two can be moved.
    project: Vec<u8>,
    is_scripted: bool,
}

/// Says that the execution which commits it is the last to have used `key`.
#[derive(Clone, Debug, PartialEq)]
pub struct RememberedKey {
    /// Who shares it.
    pub scope: MemoryScope,
    /// A key of the execution's state.
    pub key: String,
}

/// What earlier executions of one scope have left.
#[derive(Debug, Default)]
pub struct Memory {
    /// Whose it is.
    pub scope: MemoryScope,
    /// By key.
    pub values: HashMap<String, RememberedValue>,
}

/// What the last execution to use a key left in it.
#[derive(Debug)]
pub struct RememberedValue {
    /// The value.
    pub value: Value,
    /// Whether that is the execution which asked.
    pub is_own: bool,
}

impl MemoryScope {
    /// The scope of a run in `db`.
    pub fn new(db: &Db, launch: Option<&Launch>, is_scripted: bool) -> Self {
        let Some(launch) = launch else { return Self { is_scripted, ..Self::default() } };
        let project = project_of(&launch.dir);
        let holds_database = db.path().is_some_and(|path| path.starts_with(&project));
        let project = if holds_database { Path::new("") } else { &project };
        let project = project.as_os_str().as_bytes().to_vec();
        Self { workflow: launch.workflow.clone(), project, is_scripted }
    }
}

impl Db {
    /// Makes the next execution of `scope` start with nothing remembered.
    #[doc(hidden)]
    pub async fn forget(&self, scope: &MemoryScope) -> Result<()> {
        let MemoryScope { workflow, project, is_scripted } = scope.clone();
        let forget = move |connection: &mut Connection| {
            connection.defer(
                "DELETE FROM smithers_remembered
                 WHERE workflow = ? AND project = ? AND is_scripted = ?",
                |values| values.bind(workflow).bind(project).bind(is_scripted),
            );
            Ok(())
        };
        self.shared.write(forget).await
    }
}

/// `asker` is the execution that is being taken over.
pub(crate) fn load(
    connection: &mut Connection,
    asker: ExecutionNo,
    scope: MemoryScope,
) -> Result<Memory> {
    let rows: Vec<(String, Option<i64>, Option<String>)> = connection.rows(
        "SELECT key, execution, value FROM smithers_remembered
         WHERE workflow = ? AND project = ? AND is_scripted = ?",
        args![&scope.workflow, &scope.project, scope.is_scripted],
    )?;
    let mut values = HashMap::new();
    for (key, execution, kept) in rows {
        let value = match execution {
            Some(number) => last_value(connection, ExecutionNo(number), &key)?,
            None => kept.as_deref().map(from_json).transpose()?,
        };
        if let Some(value) = value {
            values.insert(key, RememberedValue { value, is_own: execution == Some(asker.0) });
        }
    }
    Ok(Memory { scope, values })
}

pub(crate) fn write(connection: &mut Connection, number: ExecutionNo, rows: Vec<RememberedKey>) {
    for RememberedKey { scope, key } in rows {
        connection.defer(
            "INSERT OR REPLACE INTO smithers_remembered VALUES (?, ?, ?, ?, ?, NULL)",
            |values| {
                values.bind(scope.workflow).bind(scope.project).bind(scope.is_scripted);
                values.bind(key).bind(number.0)
            },
        );
    }
}

/// Keeps what is remembered of an execution that is about to be deleted.
pub(crate) fn keep_values(connection: &mut Connection, number: ExecutionNo) -> Result<()> {
    let sql = "SELECT DISTINCT key FROM smithers_remembered WHERE execution = ?";
    let keys: Vec<(String,)> = connection.rows(sql, args![number.0])?;
    for (key,) in keys {
        let value = last_value(connection, number, &key)?.as_ref().map(to_json);
        connection.defer(
            "UPDATE smithers_remembered SET execution = NULL, value = ?
             WHERE execution = ? AND key = ?",
            |values| values.bind(value).bind(number.0).bind(key),
        );
    }
    Ok(())
}

fn last_value(
    connection: &mut Connection,
    number: ExecutionNo,
    key: &str,
) -> Result<Option<Value>> {
    let mut found = versions(connection, number, Table::State, [(key, Seq::MAX)])?;
    let version = found.remove(key).and_then(|(_, version)| version);
    Ok(version.map(|version| version.value))
}
