//! The table of transitions. It is all there is: a key's value is its newest version.

use std::collections::BTreeMap;

use super::ledger::Version;
use crate::sqlite::{Connection, Insert, Scope, args, to_json};
use crate::{Result, Seq, TransitionRow};

/// For each key, the id of a transition and what it left: nothing, if it was a deletion.
pub(super) type Versions = BTreeMap<String, (Seq, Option<Version>)>;

const INSERT: Insert = Insert {
    head: "INSERT INTO smithers_transitions VALUES",
    row: "(?,?,?,?,?,?,?,?,?)",
    tail: "",
};

pub(crate) fn write(
    connection: &mut Connection,
    scope: Scope,
    rows: Vec<TransitionRow>,
) -> Result<()> {
    connection.insert(&INSERT, rows, |values, TransitionRow { key, stamp, at, base, body }| {
        values.bind(scope.slot(stamp.id)).bind(scope.0).bind(key).bind(scope.slot(base));
        values.bind(stamp.transaction).bind(stamp.trigger).bind(stamp.moved).bind(at).bind(body);
    })
}

/// Completes a query that starts with `wanted (key, upto)`: the rows from which to rebuild each
/// key's newest version up to that slot. `?1` is the execution.
macro_rules! chains_of {
    ($wanted:literal) => {
        concat!(
            $wanted,
            " SELECT link.slot, link.key, link.base, link.body FROM wanted
             CROSS JOIN smithers_transitions AS newest ON newest.slot = (
                 SELECT max(slot) FROM smithers_transitions INDEXED BY smithers_transitions_by_key
                 WHERE execution = ?1 AND key = wanted.key AND slot <= wanted.upto)
             CROSS JOIN smithers_transitions AS link INDEXED BY smithers_transitions_by_key
                 ON link.execution = ?1 AND link.key = newest.key
                 AND link.slot BETWEEN newest.base AND newest.slot"
        )
    };
}

/// The newest version of each key, up to its own cursor.
pub(super) fn versions<'k>(
    connection: &mut Connection,
    scope: Scope,
    wanted: impl IntoIterator<Item = (&'k str, Seq)>,
) -> Result<Versions> {
    let wanted: BTreeMap<&str, i64> =
        wanted.into_iter().map(|(key, cursor)| (key, scope.slot(cursor))).collect();
    let sql = chains_of!("WITH wanted (key, upto) AS (SELECT key, value FROM json_each(?2))");
    rebuild(connection.rows(sql, args![scope.0, to_json(&wanted)])?)
}

/// The newest version of every key, up to `cursor`.
pub(super) fn all_versions(
    connection: &mut Connection,
    scope: Scope,
    cursor: Seq,
) -> Result<Versions> {
    // Hopping from key to key through the index costs the same however long their history is.
    let sql = chains_of!(
        "WITH RECURSIVE wanted (key, upto) AS (
             SELECT min(key), ?2 FROM smithers_transitions WHERE execution = ?1
             UNION ALL
             SELECT (SELECT min(key) FROM smithers_transitions
                     WHERE execution = ?1 AND key > wanted.key), ?2
             FROM wanted WHERE key IS NOT NULL)"
    );
    rebuild(connection.rows(sql, args![scope.0, scope.slot(cursor)])?)
}

fn rebuild(mut rows: Vec<(i64, String, i64, Option<String>)>) -> Result<Versions> {
    rows.sort_by_key(|row| row.0);
    let mut versions = Versions::new();
    for (slot, key, base, body) in rows {
        let (id, version) = versions.entry(key).or_default();
        *id = Scope::seq(slot);
        *version = Version::after(version.take(), *id, Scope::seq(base), body.as_deref())?;
    }
    Ok(versions)
}

/// The last transition of the transaction that `id` belongs to, if there is a transition `id`.
pub(super) fn end_of_transaction(
    connection: &mut Connection,
    scope: Scope,
    id: Seq,
) -> Result<Option<Seq>> {
    let slot = connection.scalar(
        "SELECT coalesce(
             (SELECT slot - 1 FROM smithers_transitions
              WHERE slot BETWEEN ?1 AND ?2 AND txn != given.txn ORDER BY slot LIMIT 1),
             (SELECT max(slot) FROM smithers_transitions WHERE slot BETWEEN ?1 AND ?2))
         FROM smithers_transitions AS given WHERE slot = ?1",
        args![scope.slot(id), scope.last()],
    )?;
    Ok(slot.map(Scope::seq))
}
