//! Reading the nodes that an operator is shown, a few siblings at a time.

use super::setbacks::{self, Setback, in_index, may_hold_setback, setback};
use crate::engine::{Ending, NodeKind, StepPath};
use crate::sqlite::{Connection, ExecutionNo, SqlEnum, args, from_json, to_json};
use crate::{Millis, Result, Seq};

pub(super) struct Row {
    pub slot: i64,
    pub kind: NodeKind,
    pub label: String,
    pub started_at: Millis,
    pub end_seq: Option<Seq>,
    pub ended_at: Option<Millis>,
    pub ending: Option<Ending>,
    /// Whether it has ended, and anything below it started a step or changed state.
    pub worked: bool,
    /// Its own, or for a container that has finished the last one below it.
    pub setback: Option<Setback>,
    pub children: u64,
}

/// Some of a node's children, oldest first.
#[derive(Default)]
pub(super) struct Siblings {
    pub rows: Vec<Row>,
    /// The newest child that was left out, of those that are not after the last row.
    pub earlier: Option<i64>,
    /// The child after the last row, and how many follow that row.
    pub later: Option<(i64, u64)>,
}

/// The condition for a row to be shown: its kind is one from `Root` to `Iteration`, or it is a
/// `Statement` that failed.
macro_rules! shown {
    () => {
        "(kind <= 5 OR (kind = 6 AND ending = 1))"
    };
}

/// The slots of the shown children of `?3`, with more conditions and an order.
macro_rules! children {
    ($($rest:expr),+) => {
        concat!("SELECT slot FROM smithers_nodes AS node WHERE parent = ?3 AND ", shown!(), $($rest),+)
    };
}

/// The slots of the shown children of `?3` that may need a look: the newest, and those above a
/// setback, a running task or a wait. Indexes find them, however many the others are. The
/// unfinished and the failed come first, and then they are in the given order.
macro_rules! likely_children {
    ($($order:expr),+) => {
        concat!(
            "WITH RECURSIVE bounds (last, most) AS (
                 SELECT coalesce(?1 + end_seq, ?2), max(?4, 2000) FROM smithers_nodes WHERE slot = ?3),
             above (id) AS (
                 SELECT * FROM (SELECT slot FROM smithers_nodes WHERE parent = ?3
                     ORDER BY slot DESC LIMIT (SELECT most FROM bounds))
                 UNION SELECT * FROM (SELECT slot FROM smithers_nodes
                     INDEXED BY smithers_nodes_setbacks WHERE ",
            in_index!(),
            "        AND slot BETWEEN ?3 AND (SELECT last FROM bounds) LIMIT (SELECT most FROM bounds))
                 UNION SELECT * FROM (SELECT ?1 + node FROM smithers_tasks
                     INDEXED BY smithers_tasks_running WHERE status = 0
                     AND slot BETWEEN ?3 AND (SELECT last FROM bounds) LIMIT (SELECT most FROM bounds))
                 UNION SELECT * FROM (SELECT slot FROM smithers_nodes
                     INDEXED BY smithers_nodes_waiting WHERE kind = 9 AND end_seq IS NULL
                     AND slot BETWEEN ?3 AND (SELECT last FROM bounds) LIMIT (SELECT most FROM bounds))
                 UNION SELECT parent FROM above JOIN smithers_nodes ON slot = id WHERE parent > ?3)
             SELECT slot FROM above CROSS JOIN smithers_nodes AS node ON slot = id
             WHERE +parent = ?3 AND ",
            shown!(),
            " ORDER BY coalesce(ending = 1, TRUE) DESC, ",
            $($order),+,
            " LIMIT ?4"
        )
    };
}

/// How many shown children the row `node` has. A loop's are its iterations, which are numbered
/// from 1, so its newest says how many there are.
macro_rules! count_children {
    () => {
        concat!(
            "coalesce((SELECT iif(kind = 5, position, NULL) FROM smithers_nodes
                       WHERE parent = node.slot AND ",
            shown!(),
            " ORDER BY slot DESC LIMIT 1),
             (SELECT count(*) FROM smithers_nodes WHERE parent = node.slot AND ",
            shown!(),
            "))"
        )
    };
}

/// The rows in the slots that a query gives. `?1` and `?2` are the execution's first and last.
macro_rules! rows_in {
    ($($slots:expr),+) => {
        concat!(
            "SELECT slot, kind, label, started_at, end_seq, ended_at, ending, worked IS TRUE, ",
            setback!(),
            ", ",
            may_hold_setback!(),
            ", ",
            count_children!(),
            " FROM smithers_nodes AS node WHERE slot IN (",
            $($slots),+,
            ") ORDER BY slot"
        )
    };
}

#[rustfmt::skip]
type Columns = (
    i64, u32, String, Millis, Option<Seq>, Option<Millis>, Option<u32>, bool,
    Option<String>, bool, u64,
);

impl Row {
    /// Whether it is an `if`, `match`, `for` or `{…}` whose label does not begin with a phase.
    pub fn is_plain_region(&self) -> bool {
        let mut segments = StepPath::new(&self.label).segments();
        let is_syntax = segments.next().is_some_and(|first| first.label().is_syntax());
        is_syntax && segments.next().is_none()
    }
}

pub(super) struct Reader<'c> {
    pub connection: &'c mut Connection,
    pub number: ExecutionNo,
}

impl Reader<'_> {
    pub fn one(&mut self, slot: i64) -> Result<Option<Row>> {
        Ok(self.load(rows_in!("SELECT ?3 LIMIT ?4"), slot, 1)?.pop())
    }

    /// The `limit` children that matter most: the unfinished and the failed, then the newest.
    pub fn foremost(&mut self, parent: i64, count: u64, limit: u32) -> Result<Siblings> {
        const NEWEST: &str = rows_in!(children!(" ORDER BY slot DESC LIMIT ?4"));
        const OPEN_FIRST: &str = rows_in!(likely_children!("slot DESC"));
        if count <= u64::from(limit) {
            return Ok(Siblings { rows: self.load(NEWEST, parent, limit)?, ..Siblings::default() });
        }
        // Only a loop's newest iteration can be unfinished or failed, which spares sorting them.
        let first_kind = self.connection.scalar::<i64>(
            concat!("SELECT kind FROM smithers_nodes WHERE parent = ? AND ", shown!(), " LIMIT 1"),
            args![parent],
        )?;
        let is_loop = first_kind == Some(NodeKind::Iteration.code());
        let rows = self.load(if is_loop { NEWEST } else { OPEN_FIRST }, parent, limit)?;
        let slots: Vec<i64> = rows.iter().map(|row| row.slot).collect();
        let earlier = self.connection.scalar(
            children!(
                " AND slot NOT IN (SELECT value FROM json_each(?1)) ORDER BY slot DESC LIMIT ?2"
            ),
            args![to_json(&slots), 1, parent],
        )?;
        Ok(Siblings { rows, earlier, later: None })
    }

    /// The `limit` items of a `for` that are likeliest to need a look.
    pub fn items(&mut self, region: i64, limit: u32) -> Result<Vec<Row>> {
        const ITEMS: &str = rows_in!(likely_children!(may_hold_setback!(), " DESC, slot"));
        self.load(ITEMS, region, limit)
    }

    /// The page that holds `child`. Pages count from the first child, so new ones do not move them.
    pub fn page(&mut self, parent: i64, count: u64, child: i64, size: u32) -> Result<Siblings> {
        let size = u64::from(size.max(1));
        let sql = concat!(
            "SELECT coalesce(
                 (SELECT position - 1 FROM smithers_nodes WHERE slot = ?2 AND kind = 5),
                 (SELECT count(*) FROM smithers_nodes WHERE parent = ?1 AND slot < ?2 AND ",
            shown!(),
            "))"
        );
        let index: u64 = self.connection.scalar(sql, args![parent, child])?.unwrap_or_default();
        let before = index % size;
        let after = size - before;

        // One more on each side is the way to the next page.
        let mut older = self.slots(
            children!(" AND slot < ?1 ORDER BY slot DESC LIMIT ?2"),
            (child, before + 1, parent),
        )?;
        let mut newer = self.slots(
            children!(" AND slot >= ?1 ORDER BY slot LIMIT ?2"),
            (child, after + 1, parent),
        )?;
        let earlier = if older.len() as u64 > before { older.pop() } else { None };
        let later = if newer.len() as u64 > after { newer.pop() } else { None };

        older.extend(newer);
        let rows = self.connection.rows(
            rows_in!("SELECT value FROM json_each(?3)"),
            args![self.number.first_slot(), self.number.last_slot(), to_json(&older)],
        )?;
        let following = count.saturating_sub(index + after);
        Ok(Siblings { rows: self.decode(rows)?, earlier, later: later.map(|it| (it, following)) })
    }

    /// The slots from `slot` up to its root, each with that of its parent.
    pub fn ancestry(&mut self, slot: i64) -> Result<Vec<(i64, i64)>> {
        self.connection.rows(
            "WITH RECURSIVE above (slot, parent) AS (
                 SELECT slot, parent FROM smithers_nodes WHERE slot = ?
                 UNION ALL
                 SELECT node.slot, node.parent
                 FROM above JOIN smithers_nodes AS node ON node.slot = above.parent)
             SELECT slot, parent FROM above",
            args![slot],
        )
    }

    fn slots(&mut self, sql: &'static str, values: (i64, u64, i64)) -> Result<Vec<i64>> {
        let (child, limit, parent) = values;
        let rows: Vec<(i64,)> = self.connection.rows(sql, args![child, limit as i64, parent])?;
        Ok(rows.into_iter().map(|(slot,)| slot).collect())
    }

    fn load(&mut self, sql: &'static str, slot: i64, limit: u32) -> Result<Vec<Row>> {
        let values = args![self.number.first_slot(), self.number.last_slot(), slot, limit];
        let rows = self.connection.rows(sql, values)?;
        self.decode(rows)
    }

    fn decode(&mut self, all: Vec<Columns>) -> Result<Vec<Row>> {
        let mut rows = Vec::with_capacity(all.len());
        for columns in all {
            #[rustfmt::skip]
            let (
                slot, kind, label, started_at, end_seq, ended_at, ending, worked,
                setback, may_hold_setback, children,
            ) = columns;
            let kind = NodeKind::from_code(kind)?;
            let ending = ending.map(Ending::from_code).transpose()?;
            let mut setback = setback.as_deref().map(from_json).transpose()?;
            let has_finished = matches!(ending, Some(Ending::Done | Ending::BrokeOut));
            if has_finished
                && may_hold_setback
                && children > 0
                && kind != NodeKind::Root
                && let Some(last) =
                    setbacks::last_setback_below(self.connection, self.number, slot)?
            {
                setback = setbacks::setback_at(self.connection, last)?;
            }
            rows.push(Row {
                slot,
                kind,
                label,
                started_at,
                end_seq,
                ended_at,
                ending,
                worked,
                setback,
                children,
            });
        }
        Ok(rows)
    }
}
