//! The part of a run's tree that is worth showing: what is unfinished or failed, then the newest.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{Attempt, AttemptFilter, Inspection, Standing};
use crate::sqlite::{Coded, Connection, Scope, args, from_json};
use crate::time::timestamp;
use crate::{Ending, Millis, NodeKind, Page, Result, Seq, Spend};

/// How much of a tree to read.
#[derive(Clone, Debug)]
pub struct Extent {
    /// Once this many nodes have been read, no more are opened.
    pub nodes: u32,
    /// The most children to read of each node.
    pub children: u32,
    /// Nodes to open whatever the limits above, each with the most children to read.
    pub opened: BTreeMap<Seq, u32>,
}

/// A node, and some of what lies below it.
#[derive(Clone, Debug, Serialize)]
pub struct Branch {
    /// The node's id.
    pub id: Seq,
    /// Its part of a path. The root's is empty.
    pub label: String,
    /// Whether it does work itself.
    pub is_step: bool,
    /// Where it stands.
    pub standing: Standing,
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
    pub children: Vec<Branch>,
}

fn is_nothing(spend: &Spend) -> bool {
    spend.calls == 0
}

/// All that is known about one node.
#[derive(Clone, Debug)]
pub struct StepDetail {
    /// The node, without its children.
    pub node: Branch,
    /// Its path.
    pub path: String,
    /// Its result, if the workflow uses that.
    pub result: Option<Value>,
    /// Its newest attempts, newest first.
    pub attempts: Vec<Attempt>,
}

/// Slot, kind, label, start, end, ending, the failure's message, and the number of children.
type Row = (i64, u32, String, Millis, Option<Millis>, Option<u32>, Option<String>, u64);

/// The kinds from `Root` to `Iteration` are for people, and a `Statement` is if it failed.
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
const MOST_ATTEMPTS: u32 = 100;

impl Inspection {
    /// The tree of the newest pass, or `None` if it has not begun.
    ///
    /// An `if`, `match` or `for` gives its place to its children, if all of those were read.
    pub async fn outline(&self, extent: Extent) -> Result<Option<Branch>> {
        let read = self.db.read(move |connection, scope| read(connection, scope, &extent));
        let Some((root, mut below)) = read.await? else { return Ok(None) };
        let nodes = below.values().flatten().map(|row| Scope::seq(row.0));
        let spends = self.spend_by_node(nodes.collect()).await?;
        self.assemble(root, &mut below, &spends).map(Some)
    }

    /// The node with this id, if there is one.
    pub async fn step(&self, id: Seq) -> Result<Option<StepDetail>> {
        let read = self.db.read(move |connection, scope| {
            let sql = "SELECT value FROM smithers_nodes WHERE slot = ? AND ending = ?";
            let result: Option<Option<String>> =
                connection.scalar(sql, args![scope.slot(id), Ending::Done.code()])?;
            let row: Option<Row> = connection.row(ONE, args![scope.slot(id)])?;
            Ok((row, result.flatten(), path(connection, scope, id)?))
        });
        let (Some(row), result, path) = read.await? else { return Ok(None) };
        let filter = AttemptFilter { node: Some(id), ..AttemptFilter::default() };
        Ok(Some(StepDetail {
            node: self.assemble(row, &mut HashMap::new(), &self.spend_by_node(vec![id]).await?)?,
            path,
            result: result.as_deref().map(from_json).transpose()?,
            attempts: self.attempts(filter, Page::first(MOST_ATTEMPTS)).await?,
        }))
    }

    fn assemble(
        &self,
        (slot, kind, label, started_at, ended_at, ending, error, count): Row,
        below: &mut HashMap<i64, Vec<Row>>,
        spends: &HashMap<Seq, Spend>,
    ) -> Result<Branch> {
        let (id, rows) = (Scope::seq(slot), below.remove(&slot).unwrap_or_default());
        let hidden = count.saturating_sub(rows.len() as u64);
        let mut children = Vec::new();
        for row in rows {
            // A slash comes from a phase, which is worth its line.
            let is_plain = NodeKind::from_code(row.1)? == NodeKind::Region && !row.2.contains('/');
            let child = self.assemble(row, below, spends)?;
            let fails_alone = child.error.is_some() && child.children.is_empty();
            match is_plain && child.hidden == 0 && !fails_alone {
                true => children.extend(child.children),
                false => children.push(child),
            }
        }
        let any = |standing| children.iter().any(|child| child.standing == standing);
        let standing = match ending.map(Ending::from_code).transpose()? {
            Some(Ending::Failed) => Standing::Failed,
            Some(Ending::Done | Ending::Left) => Standing::Completed,
            None if any(Standing::Waiting) && !any(Standing::Running) => Standing::Waiting,
            None => self.open_standing(id),
        };
        Ok(Branch {
            id,
            label,
            is_step: NodeKind::from_code(kind)? == NodeKind::Step,
            standing,
            started_at: timestamp(started_at),
            ended_at: ended_at.map(timestamp).or(self.halted_at()),
            error,
            spend: spends.get(&id).copied().unwrap_or_default(),
            hidden,
            children,
        })
    }
}

/// The root, and the children of each slot that was opened.
type Tree = (Row, HashMap<i64, Vec<Row>>);

fn read(connection: &mut Connection, scope: Scope, extent: &Extent) -> Result<Option<Tree>> {
    let Some(root) = newest_root(connection, scope)? else { return Ok(None) };
    let Some(root) = connection.row::<Row>(ONE, args![scope.slot(root)])? else { return Ok(None) };
    let (mut below, mut room) = (HashMap::new(), extent.nodes);
    let mut queue = VecDeque::from([root.0]);
    while let Some(parent) = queue.pop_front() {
        let asked = extent.opened.get(&Scope::seq(parent)).copied();
        let Some(limit) = asked.or((room > 0).then_some(extent.children)) else { continue };
        let rows: Vec<Row> = connection.rows(CHILDREN, args![parent, limit])?;
        if asked.is_none() {
            room = room.saturating_sub(rows.len() as u32);
        }
        let (done, pressing): (Vec<_>, Vec<_>) = (rows.iter().filter(|row| row.7 > 0))
            .partition(|row| row.5.is_some() && row.6.is_none());
        pressing.iter().for_each(|row| queue.push_front(row.0));
        queue.extend(done.iter().rev().map(|row| row.0));
        below.insert(parent, rows);
    }
    Ok(Some((root, below)))
}

pub(super) fn newest_root(connection: &mut Connection, scope: Scope) -> Result<Option<Seq>> {
    let slot = connection.scalar(
        "SELECT slot FROM smithers_nodes WHERE parent = ? AND kind = ? ORDER BY slot DESC LIMIT 1",
        args![scope.first(), NodeKind::Root.code()],
    )?;
    Ok(slot.map(Scope::seq))
}

/// The labels from below the root down to `node`, joined with `/`.
pub(super) fn path(connection: &mut Connection, scope: Scope, node: Seq) -> Result<String> {
    let path = connection.scalar(
        "WITH RECURSIVE above (parent, path) AS (
             SELECT parent, label FROM smithers_nodes WHERE slot = ?
             UNION ALL
             SELECT node.parent, node.label || '/' || path
             FROM above JOIN smithers_nodes AS node ON node.slot = above.parent AND node.kind != ?)
         SELECT path FROM above ORDER BY parent LIMIT 1",
        args![scope.slot(node), NodeKind::Root.code()],
    )?;
    Ok(path.unwrap_or_default())
}
