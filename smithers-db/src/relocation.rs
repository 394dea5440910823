//! Following a project that has been moved or copied together with its database.
//!
//! Executions store the directories that they worked in. After a move those are gone, and in a copy
//! they are the original's, which nothing in the copy may touch.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::engine::{NodeKind, git_dir_of, stable_hash};
use crate::locate::{home_of, top_of};
use crate::sqlite::{Connection, SqlEnum, args, from_json, to_json};
use crate::{Db, Page, Result, Status};

/// A project's way from one place to another.
pub struct Relocation {
    from: PathBuf,
    to: PathBuf,
    is_copy: bool,
}

impl Relocation {
    /// `old` and `new` are the git folder, or outside git the folder of the database.
    pub fn new(old: &Path, new: &Path) -> Self {
        Self { from: top_of(old).to_owned(), to: top_of(new).to_owned(), is_copy: old.exists() }
    }

    /// Where the project now has what it had at `dir`.
    ///
    /// A worktree outside the project stays where it is after a move. A copy gets a place of its
    /// own for it, beside the original's.
    pub fn apply(&self, dir: &Path) -> PathBuf {
        // A copy may lie inside its original.
        if dir.starts_with(&self.to) && !self.from.starts_with(&self.to) {
            return dir.to_owned();
        }
        let alongside = self.same_position(dir);
        if dir.starts_with(&self.from) {
            return alongside;
        }
        let repository = git_dir_of(dir);
        let is_originals = repository.is_some_and(|git_dir| git_dir.starts_with(&self.from));
        if dir.exists() && !is_originals {
            return dir.to_owned();
        }
        if alongside != dir && alongside.exists() {
            return alongside;
        }
        if self.is_copy { self.beside(dir) } else { dir.to_owned() }
    }

    /// A place of the project's own, beside a worktree that is another's.
    pub fn beside(&self, dir: &Path) -> PathBuf {
        let mut beside = dir.as_os_str().to_owned();
        beside.push(format!("-{:08x}", stable_hash(&self.to.to_string_lossy()) >> 32));
        beside.into()
    }

    /// What is to the new place as `dir` is to the old one.
    fn same_position(&self, dir: &Path) -> PathBuf {
        for (old, new) in self.from.ancestors().zip(self.to.ancestors()) {
            if let Ok(rest) = dir.strip_prefix(old) {
                return new.components().chain(rest.components()).collect();
            }
        }
        dir.to_owned()
    }
}

impl Db {
    /// Makes the stored directories follow, if this database's project has been moved or copied.
    ///
    /// Only a database inside a repository or a `.smithers` folder has a project.
    #[doc(hidden)]
    pub async fn follow_project(&self) -> Result<()> {
        let Some(home) = self.path().and_then(home_of) else { return Ok(()) };
        if self.shared.read(recorded_home).await?.is_none_or(|recorded| recorded == home) {
            return Ok(());
        }
        // A run that is live under another path sees the same folder, as from a container.
        let executions = self.executions().list(Page::ALL).await?;
        if executions.iter().any(|execution| execution.status == Status::Running) {
            return Ok(());
        }
        self.shared.write(move |connection: &mut Connection| relocate(connection, &home)).await
    }
}

/// Records where the database is, unless that is known.
pub(crate) fn record_home(connection: &mut Connection, database: Option<&Path>) {
    if let Some(home) = database.and_then(home_of) {
        connection.defer(
            "INSERT INTO smithers_home SELECT ? WHERE NOT EXISTS (SELECT 1 FROM smithers_home)",
            |values| values.bind(bytes_of(&home)),
        );
    }
}

fn recorded_home(connection: &mut Connection) -> Result<Option<PathBuf>> {
    let home: Option<Vec<u8>> = connection.scalar("SELECT dir FROM smithers_home", args![])?;
    Ok(home.map(|home| OsString::from_vec(home).into()))
}

fn relocate(connection: &mut Connection, home: &Path) -> Result<()> {
    let Some(old) = recorded_home(connection)?.filter(|old| old != home) else { return Ok(()) };
    // Otherwise only the database has moved, within its project.
    if top_of(&old) != top_of(home) {
        let relocation = Relocation::new(&old, home);
        relocate_launches(connection, &relocation)?;
        relocate_changes(connection, &relocation)?;
        relocate_facts(connection, &relocation)?;
    }
    connection.defer("UPDATE smithers_home SET dir = ?", |values| values.bind(bytes_of(home)));
    Ok(())
}

fn relocate_launches(connection: &mut Connection, relocation: &Relocation) -> Result<()> {
    let sql = "SELECT number, dir, command FROM smithers_executions WHERE dir IS NOT NULL";
    let rows: Vec<(i64, Vec<u8>, Vec<u8>)> = connection.rows(sql, args![])?;
    for (number, dir, mut command) in rows {
        let dir = bytes_of(&relocation.apply(path_of(&dir)));
        let exe_length = command.iter().position(|&byte| byte == 0).unwrap_or(command.len());
        let exe = relocation.apply(path_of(&command[..exe_length]));
        if exe.exists() {
            command.splice(..exe_length, bytes_of(&exe));
        }
        connection.defer(
            "UPDATE smithers_executions SET dir = ?, command = ? WHERE number = ?",
            |values| values.bind(dir).bind(command).bind(number),
        );
    }
    Ok(())
}

fn relocate_changes(connection: &mut Connection, relocation: &Relocation) -> Result<()> {
    let sql = "SELECT dir, json_group_array(slot) FROM smithers_changes GROUP BY dir";
    let rows: Vec<(Vec<u8>, String)> = connection.rows(sql, args![])?;
    for (dir, slots) in rows {
        let dir = bytes_of(&relocation.apply(path_of(&dir)));
        connection.defer(
            "UPDATE smithers_changes SET dir = ? WHERE slot IN (SELECT value FROM json_each(?))",
            |values| values.bind(dir).bind(slots),
        );
    }
    Ok(())
}

/// A fact about a directory has a name that ends in ` in ` and its path. One that holds changes has
/// a `dir` in each.
fn relocate_facts(connection: &mut Connection, relocation: &Relocation) -> Result<()> {
    let rows: Vec<(i64, String, String)> = connection.rows(
        r#"SELECT slot, label, value FROM smithers_nodes
           WHERE kind = ? AND (instr(label, ' in /') OR instr(value, '"before":{'))"#,
        args![NodeKind::Fact.code()],
    )?;
    for (slot, mut label, value) in rows {
        if let Some((subject, dir)) = label.split_once(" in /") {
            let dir = relocation.apply(&Path::new("/").join(dir));
            label = format!("{subject} in {}", dir.display());
        }
        let mut value: Value = from_json(&value)?;
        let changes = match &mut value {
            Value::Array(changes) => changes.as_mut_slice(),
            change => std::slice::from_mut(change),
        };
        for change in changes.iter_mut().filter(|change| change["before"]["tree"].is_string()) {
            if let Some(Value::String(dir)) = change.get_mut("dir") {
                *dir = relocation.apply(Path::new(dir.as_str())).display().to_string();
            }
        }
        connection
            .defer("UPDATE smithers_nodes SET label = ?, value = ? WHERE slot = ?", |values| {
                values.bind(label).bind(to_json(&value)).bind(slot)
            });
    }
    Ok(())
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn bytes_of(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}
