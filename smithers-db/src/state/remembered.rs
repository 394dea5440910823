//! The keys that a workflow carries from one execution to the next.
//!
//! An execution writes only its own state, so a write to such a key costs nothing more, and a kill
//! loses none. Whenever an execution starts, what the others have changed since the last start is
//! merged into the remembered value.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde_json::Value;

use super::merge::merge;
use super::table::{Table, versions};
use crate::hold::undone_since;
use crate::locate::project_of;
use crate::sqlite::{Connection, ExecutionNo, args, from_json, seq_of, to_json};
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

/// Says that the execution which commits it uses `key`.
#[derive(Clone, Debug, PartialEq)]
pub struct RememberedKey {
    /// Who shares it.
    pub scope: MemoryScope,
    /// A key of the execution's state.
    pub key: String,
    /// What the execution had in it before it changed anything.
    pub value: Value,
}

/// What earlier executions of one scope have left.
#[derive(Debug, Default)]
pub struct Memory {
    /// Whose it is.
    pub scope: MemoryScope,
    /// By key.
    pub values: HashMap<String, Value>,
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
        let scope = scope.clone();
        let forget = move |connection: &mut Connection| {
            for (id, _) in keys_of(connection, &scope)? {
                delete_key(connection, id);
            }
            Ok(())
        };
        self.shared.write(forget).await
    }
}

/// The remembered values of `scope`, with all that its executions have committed so far.
pub(crate) fn load(connection: &mut Connection, scope: MemoryScope) -> Result<Memory> {
    let mut values = HashMap::new();
    for (id, key) in keys_of(connection, &scope)? {
        if let Some(value) = merge_changes(connection, id, &key)? {
            values.insert(key, value);
        }
    }
    Ok(Memory { scope, values })
}

pub(crate) fn write(connection: &mut Connection, number: ExecutionNo, rows: Vec<RememberedKey>) {
    for RememberedKey { scope, key, value } in rows {
        let MemoryScope { workflow, project, is_scripted } = scope;
        let value = to_json(&value);
        connection.defer(
            "INSERT OR IGNORE INTO smithers_remembered VALUES (NULL, ?, ?, ?, ?, ?)",
            |values| {
                values.bind(workflow.clone()).bind(project.clone()).bind(is_scripted);
                values.bind(key.clone()).bind(value.clone())
            },
        );
        connection.defer(
            "INSERT OR IGNORE INTO smithers_remembered_uses
             SELECT id, ?, NULL, ? FROM smithers_remembered
             WHERE workflow = ? AND project = ? AND is_scripted = ? AND key = ?",
            |values| {
                values.bind(number.0).bind(value);
                values.bind(workflow).bind(project).bind(is_scripted).bind(key)
            },
        );
    }
}

/// Keeps what is remembered of an execution that is about to be deleted.
pub(crate) fn keep_values(connection: &mut Connection, number: ExecutionNo) -> Result<()> {
    let keys: Vec<(i64, String)> = connection.rows(
        "SELECT id, key FROM smithers_remembered
         WHERE id IN (SELECT remembered FROM smithers_remembered_uses WHERE execution = ?)",
        args![number.0],
    )?;
    for (id, key) in keys {
        merge_changes(connection, id, &key)?;
    }
    connection.defer("DELETE FROM smithers_remembered_uses WHERE execution = ?", |values| {
        values.bind(number.0)
    });
    Ok(())
}

fn keys_of(connection: &mut Connection, scope: &MemoryScope) -> Result<Vec<(i64, String)>> {
    connection.rows(
        "SELECT id, key FROM smithers_remembered
         WHERE workflow = ? AND project = ? AND is_scripted = ?",
        args![&scope.workflow, &scope.project, scope.is_scripted],
    )
}

fn delete_key(connection: &mut Connection, id: i64) {
    connection.defer(
        "DELETE FROM smithers_remembered_uses WHERE remembered = ?;
         DELETE FROM smithers_remembered WHERE id = ?",
        |values| values.bind(id).bind(id),
    );
}

/// Brings the remembered value `id` up to date, and gives it. An execution that has deleted its key
/// has it forgotten.
fn merge_changes(connection: &mut Connection, id: i64, key: &str) -> Result<Option<Value>> {
    let sql = "SELECT value FROM smithers_remembered WHERE id = ?";
    let Some(stored) = connection.scalar::<String>(sql, args![id])? else { return Ok(None) };
    let mut value: Value = from_json(&stored)?;
    let uses: Vec<(i64, Option<i64>, Option<i64>)> = connection.rows(
        "SELECT uses.execution, merged_slot, newest.slot
         FROM smithers_remembered_uses AS uses
         LEFT JOIN smithers_transitions AS newest ON newest.slot =
             (SELECT max(slot) FROM smithers_transitions WHERE execution = uses.execution AND key = ?)
         WHERE remembered = ? ORDER BY newest.at, uses.rowid",
        args![key, id],
    )?;
    for (execution, merged_slot, newest_slot) in uses {
        let number = ExecutionNo(execution);
        let undone = undone_since(connection, number)?;
        let slot = newest_slot.filter(|_| undone.is_none());
        // Each start would otherwise read the whole value of every earlier execution.
        if slot.is_some() && slot == merged_slot {
            continue;
        }
        let Some(own) = own_value(connection, number, key, undone)? else {
            delete_key(connection, id);
            return Ok(None);
        };
        let merged: Option<String> = connection.scalar(
            "SELECT merged FROM smithers_remembered_uses WHERE remembered = ? AND execution = ?",
            args![id, execution],
        )?;
        let merged: Value = from_json(&merged.unwrap_or_default())?;
        connection.defer(
            "UPDATE smithers_remembered_uses SET merged_slot = ?
             WHERE remembered = ? AND execution = ?",
            |values| values.bind(slot).bind(id).bind(execution),
        );
        if own == merged {
            continue;
        }
        value = merge(&merged, value, own.clone());
        connection.defer(
            "UPDATE smithers_remembered_uses SET merged = ? WHERE remembered = ? AND execution = ?;
             UPDATE smithers_remembered SET value = ? WHERE id = ?",
            |values| {
                values.bind(to_json(&own)).bind(id).bind(execution);
                values.bind(to_json(&value)).bind(id)
            },
        );
    }
    Ok(Some(value))
}

/// What an execution has in `key`. Work whose files were taken back must not be remembered as done,
/// so after an undo that is the value from before the undone steps.
fn own_value(
    connection: &mut Connection,
    number: ExecutionNo,
    key: &str,
    undone_since: Option<Seq>,
) -> Result<Option<Value>> {
    let mut cursor = Seq::MAX;
    if let Some(since) = undone_since {
        let first: Option<i64> = connection.scalar(
            "SELECT slot FROM smithers_transitions WHERE execution = ? AND key = ?
             ORDER BY slot LIMIT 1",
            args![number.0, key],
        )?;
        cursor = since.max(first.map_or(since, seq_of));
    }
    let mut found = versions(connection, number, Table::State, [(key, cursor)])?;
    let version = found.remove(key).and_then(|(_, version)| version);
    Ok(version.map(|version| version.value))
}
