//! The part of a run's tree that is worth showing: what is unfinished or failed, then the newest.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{Attempt, AttemptFilter, DisplayStatus, Inspection};
use crate::engine::{Ending, NodeKind, StepPath};
use crate::sqlite::{Arguments, Connection, ExecutionNo, SqlEnum, args, from_json, seq_of};
use crate::time::timestamp;
use crate::{Millis, Page, Result, Seq, Spend};

/// How much of a tree to read.
#[derive(Clone, Debug)]
pub struct OutlineLimits {
    /// Once this many nodes have been read, no more are opened.
    pub nodes: u32,
    /// The most children to read of each node.
    pub children: u32,
    /// Nodes to open whatever the limits above, each with the most children to read.
    pub opened: BTreeMap<Seq, u32>,
}

/// A node, and some of what lies below it.
#[derive(Clone, Debug, Serialize)]
pub struct OutlineNode {
    /// The node's id.
    pub id: Seq,
    /// Its part of a path. The root's is empty.
    pub label: String,
    /// Whether it does work itself.
    pub is_step: bool,
    /// Where it stands.
    pub standing: DisplayStatus,
    /// When it opened.
    pub started_at: Timestamp,
    /// When it ended, or was cut short.
    pub ended_at: Option<Timestamp>,
    /// Why it failed.
    pub error: Option<String>,
    /// What its own attempts have spent.
    #[serde(skip_serializing_if = "is_nothing")]
    pub spend: Spend,
    /// How many children were not read.
    pub hidden: u64,
    /// The others, oldest first.
    pub children: Vec<OutlineNode>,
}

fn is_nothing(spend: &Spend) -> bool {
    spend.calls == 0
}

/// All that is known about one node.
#[derive(Clone, Debug)]
pub struct StepDetail {
    /// The node, without its children.
    pub node: OutlineNode,
    /// Its path.
    pub path: String,
    /// Its result, if the workflow uses that.
    pub result: Option<Value>,
    /// Its newest attempts, newest first.
    pub attempts: Vec<Attempt>,
}

struct Row {
    slot: i64,
    kind: NodeKind,
    label: String,
    started_at: Millis,
    ended_at: Option<Millis>,
    ending: Option<Ending>,
    error: Option<String>,
    children: u64,
}

impl Row {
    fn load(
        connection: &mut Connection,
        sql: &'static str,
        values: Arguments,
    ) -> Result<Vec<Self>> {
        let decode = |(slot, kind, label, started_at, ended_at, ending, error, children)| {
            let kind = NodeKind::from_code(kind)?;
            let ending = Option::map(ending, Ending::from_code).transpose()?;
            Ok(Self { slot, kind, label, started_at, ended_at, ending, error, children })
        };
        connection.rows(sql, values)?.into_iter().map(decode).collect()
    }

    /// Whether it is an `if`, `match` or `for` whose label does not begin with a phase.
    fn is_plain_region(&self) -> bool {
        self.kind == NodeKind::Region && StepPath::new(&self.label).segments().count() <= 1
    }
}

/// The condition for a row to be shown: its kind is one from `Root` to `Iteration`, or it is a
/// `Statement` that failed.
macro_rules! shown {
    () => {
        "(kind <= 5 OR (kind = 6 AND ending = 1))"
    };
}

macro_rules! rows_where {
    ($($filter:expr),+) => {
        concat!(
            "SELECT slot, kind, label, started_at, ended_at, ending,
                    iif(ending = 1, value ->> 'message', NULL),
                    (SELECT count(*) FROM smithers_nodes WHERE parent = node.slot AND ",
            shown!(),
            ") FROM smithers_nodes AS node WHERE ",
            $($filter),+
        )
    };
}

const ONE: &str = rows_where!("slot = ?");
const CHILDREN: &str = rows_where!(
    "slot IN (SELECT slot FROM smithers_nodes WHERE parent = ? AND ",
    shown!(),
    " ORDER BY coalesce(ending = 1, TRUE) DESC, slot DESC LIMIT ?) ORDER BY slot"
);
const MAX_ATTEMPTS: u32 = 100;

impl Inspection {
    /// The tree of the newest start from the top, or `None` if it has not begun.
    ///
    /// An `if`, `match` or `for` gives its place to its children, if all of those were read.
    pub async fn outline(&self, limits: OutlineLimits) -> Result<Option<OutlineNode>> {
        let read = self.db.read(move |connection, number| read(connection, number, &limits));
        let Some((root, mut below)) = read.await? else { return Ok(None) };
        let nodes = below.values().flatten().map(|row| seq_of(row.slot));
        let spends = self.spend_by_node(nodes.collect()).await?;
        Ok(Some(self.assemble(root, &mut below, &spends)))
    }

    /// The node with this id, if there is one.
    pub async fn step(&self, id: Seq) -> Result<Option<StepDetail>> {
        let read = self.db.read(move |connection, number| {
            let sql = "SELECT value FROM smithers_nodes WHERE slot = ? AND ending = ?";
            let result: Option<Option<String>> =
                connection.scalar(sql, args![number.slot(id), Ending::Done.code()])?;
            let row = Row::load(connection, ONE, args![number.slot(id)])?.pop();
            Ok((row, result.flatten(), path(connection, number, id)?))
        });
        let (Some(row), result, path) = read.await? else { return Ok(None) };
        let filter = AttemptFilter { node: Some(id), ..AttemptFilter::default() };
        Ok(Some(StepDetail {
            node: self.assemble(row, &mut HashMap::new(), &self.spend_by_node(vec![id]).await?),
            path,
            result: result.as_deref().map(from_json).transpose()?,
            attempts: self.attempts(filter, Page::first(MAX_ATTEMPTS)).await?,
        }))
    }

    fn assemble(
        &self,
        Row { slot, kind, label, started_at, ended_at, ending, error, children: count }: Row,
        below: &mut HashMap<i64, Vec<Row>>,
        spends: &HashMap<Seq, Spend>,
    ) -> OutlineNode {
        let id = seq_of(slot);
        let rows = below.remove(&slot).unwrap_or_default();
        let hidden = count.saturating_sub(rows.len() as u64);
        let mut children = Vec::new();
        for row in rows {
            let is_plain = row.is_plain_region();
            let child = self.assemble(row, below, spends);
            let fails_alone = child.error.is_some() && child.children.is_empty();
            if is_plain && child.hidden == 0 && !fails_alone {
                children.extend(child.children);
            } else {
                children.push(child);
            }
        }
        let any = |standing| children.iter().any(|child| child.standing == standing);
        let standing = match ending {
            Some(Ending::Failed) => DisplayStatus::Failed,
            Some(Ending::Done | Ending::BrokeOut) => DisplayStatus::Completed,
            None if any(DisplayStatus::Waiting) && !any(DisplayStatus::Running) => {
                DisplayStatus::Waiting
            }
            None => self.status_of_open(id),
        };
        OutlineNode {
            id,
            label,
            is_step: kind == NodeKind::Step,
            standing,
            started_at: timestamp(started_at),
            ended_at: ended_at.map(timestamp).or(self.halted_at()),
            error,
            spend: spends.get(&id).copied().unwrap_or_default(),
            hidden,
            children,
        }
    }
}

/// The root, and the children of each slot that was opened.
type LoadedRows = (Row, HashMap<i64, Vec<Row>>);

fn read(
    connection: &mut Connection,
    number: ExecutionNo,
    limits: &OutlineLimits,
) -> Result<Option<LoadedRows>> {
    let Some(root) = newest_root(connection, number)? else { return Ok(None) };
    let Some(root) = Row::load(connection, ONE, args![number.slot(root)])?.pop() else {
        return Ok(None);
    };
    let mut below = HashMap::new();
    let mut room = limits.nodes;
    // Each slot comes with whether to open it even without room. That is so for a region with one
    // child, as the child is shown in its place.
    let mut queue = VecDeque::from([(root.slot, true)]);
    while let Some((parent, is_free)) = queue.pop_front() {
        let asked = limits.opened.get(&seq_of(parent)).copied();
        let fits = is_free || room > 0;
        let Some(limit) = asked.or(fits.then_some(limits.children)) else { continue };
        let rows = Row::load(connection, CHILDREN, args![parent, limit])?;
        if asked.is_none() {
            room = room.saturating_sub(rows.len() as u32);
        }
        // Unfinished and failed nodes are opened before all others, and finished ones newest first.
        let mut finished = Vec::new();
        for row in rows.iter().filter(|row| row.children > 0) {
            let entry = (row.slot, row.is_plain_region() && row.children == 1);
            match row.ending {
                None | Some(Ending::Failed) => queue.push_front(entry),
                Some(_) => finished.push(entry),
            }
        }
        queue.extend(finished.into_iter().rev());
        below.insert(parent, rows);
    }
    Ok(Some((root, below)))
}

pub(super) fn newest_root(connection: &mut Connection, number: ExecutionNo) -> Result<Option<Seq>> {
    let slot = connection.scalar(
        "SELECT slot FROM smithers_nodes WHERE parent = ? AND kind = ? ORDER BY slot DESC LIMIT 1",
        args![number.first_slot(), NodeKind::Root.code()],
    )?;
    Ok(slot.map(seq_of))
}

/// The text of the [`StepPath`] of `node`.
pub(super) fn path(connection: &mut Connection, number: ExecutionNo, node: Seq) -> Result<String> {
    // A parent is older than its children, so the order of slots is from the top down.
    let labels: Vec<(String,)> = connection.rows(
        "WITH RECURSIVE above (slot, parent, label) AS (
             SELECT slot, parent, label FROM smithers_nodes WHERE slot = ?
             UNION ALL
             SELECT node.slot, node.parent, node.label
             FROM above JOIN smithers_nodes AS node ON node.slot = above.parent AND node.kind != ?)
         SELECT label FROM above ORDER BY slot",
        args![number.slot(node), NodeKind::Root.code()],
    )?;
    Ok(StepPath::from_labels(labels.into_iter().map(|(label,)| label)))
}
