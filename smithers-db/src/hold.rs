//! Keeping a stopped execution stopped while its files are taken back, and recording that.

use std::fs::File;

use crate::changes::{self, ChangeRow};
use crate::engine::TOP;
use crate::lock::{Locks, OwnerLock};
use crate::sqlite::{Connection, ExecutionNo, args, seq_of};
use crate::{Db, Result, Seq, executions};

/// Begins the path of a row of changes that records an undo. Its node is [`TOP`].
/// The moment from which steps were undone comes next.
pub const UNDO_PATH: &str = "undo ";

/// While it lives, no process can run the execution.
pub struct Hold {
    db: Db,
    number: ExecutionNo,
    clock: Seq,
    _locks: Option<(OwnerLock, File)>,
}

impl Db {
    /// Gives [`Error::Busy`](crate::Error::Busy) if the execution is running. It waits for the
    /// child processes of a killed run to end, as those may still be writing files.
    #[doc(hidden)]
    pub async fn hold(&self) -> Result<Hold> {
        let mut _locks = None;
        if let Some(path) = self.path() {
            self.shared.settle().await?;
            let locks = Locks::new(path, &self.execution);
            _locks = Some((locks.own().await?, locks.outlive_children().await?));
        }
        let db = self.clone();
        let read_clock = move |connection: &mut Connection| {
            executions::existing(connection, &db.execution)?;
            executions::create(connection, &db.execution)
        };
        let (number, clock) = self.shared.write(read_clock).await?;
        Ok(Hold { db: self.clone(), number, clock, _locks })
    }

    /// The first undo since the execution last ran, unless the files have been returned.
    #[doc(hidden)]
    pub async fn standing_undo(&self) -> Result<Option<Seq>> {
        self.read(standing_undo).await
    }
}

pub(crate) fn standing_undo(
    connection: &mut Connection,
    number: ExecutionNo,
) -> Result<Option<Seq>> {
    let row: Option<(i64,)> = connection.row(
        "SELECT slot FROM smithers_changes
         WHERE slot BETWEEN (SELECT max(slot) FROM smithers_nodes WHERE slot BETWEEN ?1 AND ?2) AND ?2
           AND node = ?3 AND instr(path, ?4) = 1
         ORDER BY slot LIMIT 1",
        args![number.first_slot(), number.last_slot(), TOP, UNDO_PATH],
    )?;
    Ok(row.map(|(slot,)| seq_of(slot)))
}

/// The moment from which the standing undos have taken steps back.
pub(crate) fn undone_since(
    connection: &mut Connection,
    number: ExecutionNo,
) -> Result<Option<Seq>> {
    let Some(first) = standing_undo(connection, number)? else { return Ok(None) };
    // The cast reads the number that the text begins with.
    connection.scalar(
        "SELECT min(CAST(substr(path, length(?4) + 1) AS INTEGER)) FROM smithers_changes
         WHERE slot BETWEEN ?1 AND ?2 AND node = ?3 AND instr(path, ?4) = 1",
        args![number.slot(first), number.last_slot(), TOP, UNDO_PATH],
    )
}

impl Hold {
    /// A moment after all of the execution's.
    pub fn new_moment(&mut self) -> Seq {
        self.clock += 1;
        self.clock
    }

    /// Writes these rows together.
    pub async fn save(&self, rows: Vec<ChangeRow>) -> Result<()> {
        let number = self.number;
        let write =
            move |connection: &mut Connection| changes::write_alone(connection, number, rows);
        self.db.shared.write(write).await
    }

    /// Deletes the rows with these ids together.
    pub async fn delete(&self, ids: Vec<Seq>) -> Result<()> {
        let number = self.number;
        let delete = move |connection: &mut Connection| {
            for id in ids {
                let sql = "DELETE FROM smithers_changes WHERE slot = ?";
                connection.defer(sql, |values| values.bind(number.slot(id)));
            }
            Ok(())
        };
        self.db.shared.write(delete).await
    }
}
