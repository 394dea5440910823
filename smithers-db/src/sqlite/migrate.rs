//! The format's versions. They are kept in a table of our own, because `user_version` and
//! `_sqlx_migrations` may belong to an application that shares the file.

use super::{Connection, OpenMode, args};
use crate::{Error, Result};

/// Script `n` turns format `n` into format `n + 1`, and records that. Released ones never change.
const MIGRATIONS: &[&str] = &[include_str!("format_1.sql"), include_str!("format_2.sql")];

/// Brings the database to the current format. One that is refused is not written to.
pub(super) fn migrate(connection: &mut Connection, mode: OpenMode) -> Result<()> {
    let is_new = connection.is_empty_file();
    let found = if is_new { 0 } else { version(connection)? };
    if found == 0 && mode == OpenMode::Existing {
        return Err(Error::Missing { path: connection.name().into() });
    }
    connection.use_write_ahead_log()?;
    if found == MIGRATIONS.len() {
        return Ok(());
    }
    if !is_new {
        return connection.transaction(run_scripts);
    }
    // Empty tables are no loss, and the first commit that follows syncs them too.
    connection.run_once("PRAGMA synchronous = NORMAL")?;
    let created = connection.transaction(run_scripts);
    connection.run_once("PRAGMA synchronous = FULL").and(created)
}

fn run_scripts(connection: &mut Connection) -> Result<()> {
    // Another process may have got there while this one waited for the lock.
    for script in &MIGRATIONS[version(connection)?..] {
        connection.run_once(script)?;
    }
    Ok(())
}

fn version(connection: &mut Connection) -> Result<usize> {
    let ours = "SELECT 1 FROM sqlite_schema WHERE name = 'smithers_format'";
    if connection.scalar::<bool>(ours, args![])?.is_none() {
        return Ok(0);
    }
    let found = connection.scalar::<u32>("SELECT version FROM smithers_format", args![])?;
    let found = found.ok_or_else(|| Error::damaged("format version"))?;
    if found as usize > MIGRATIONS.len() {
        let path = connection.name().into();
        let supported = MIGRATIONS.len() as i64;
        return Err(Error::NewerFormat { path, found: found.into(), supported });
    }
    Ok(found as usize)
}
