//! The part of a run's tree that is worth showing: what is unfinished or failed, then the newest.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{Attempt, AttemptFilter, Inspection, Standing};
use crate::sqlite::{Arguments, Coded, Connection, Scope, args, from_json};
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

    /// An `if`, `match` or `for`. A slash comes from a phase, which is worth its line.
    fn is_plain_region(&self) -> bool {
        self.kind == NodeKind::Region && !self.label.contains('/')
    }
}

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
        let nodes = below.values().flatten().map(|row| Scope::seq(row.slot));
        let spends = self.spend_by_node(nodes.collect()).await?;
        Ok(Some(self.assemble(root, &mut below, &spends)))
    }

    /// The node with this id, if there is one.
    pub async fn step(&self, id: Seq) -> Result<Option<StepDetail>> {
        let read = self.db.read(move |connection, scope| {
            let sql = "SELECT value FROM smithers_nodes WHERE slot = ? AND ending = ?";
            let result: Option<Option<String>> =
                connection.scalar(sql, args![scope.slot(id), Ending::Done.code()])?;
            let row = Row::load(connection, ONE, args![scope.slot(id)])?.pop();
            Ok((row, result.flatten(), path(connection, scope, id)?))
        });
        let (Some(row), result, path) = read.await? else { return Ok(None) };
        let filter = AttemptFilter { node: Some(id), ..AttemptFilter::default() };
        Ok(Some(StepDetail {
            node: self.assemble(row, &mut HashMap::new(), &self.spend_by_node(vec![id]).await?),
            path,
            result: result.as_deref().map(from_json).transpose()?,
            attempts: self.attempts(filter, Page::first(MOST_ATTEMPTS)).await?,
        }))
    }

    fn assemble(
        &self,
        Row { slot, kind, label, started_at, ended_at, ending, error, children: count }: Row,
        below: &mut HashMap<i64, Vec<Row>>,
        spends: &HashMap<Seq, Spend>,
    ) -> Branch {
        let (id, rows) = (Scope::seq(slot), below.remove(&slot).unwrap_or_default());
        let hidden = count.saturating_sub(rows.len() as u64);
        let mut children = Vec::new();
        for row in rows {
            let is_plain = row.is_plain_region();
            let child = self.assemble(row, below, spends);
            let fails_alone = child.error.is_some() && child.children.is_empty();
            match is_plain && child.hidden == 0 && !fails_alone {
                true => children.extend(child.children),
                false => children.push(child),
            }
        }
        let any = |standing| children.iter().any(|child| child.standing == standing);
        let standing = match ending {
            Some(Ending::Failed) => Standing::Failed,
            Some(Ending::Done | Ending::Left) => Standing::Completed,
            None if any(Standing::Waiting) && !any(Standing::Running) => Standing::Waiting,
            None => self.open_standing(id),
        };
        Branch {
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
type Tree = (Row, HashMap<i64, Vec<Row>>);

fn read(connection: &mut Connection, scope: Scope, extent: &Extent) -> Result<Option<Tree>> {
    let Some(root) = newest_root(connection, scope)? else { return Ok(None) };
    let Some(root) = Row::load(connection, ONE, args![scope.slot(root)])?.pop() else {
        return Ok(None);
    };
    let (mut below, mut room) = (HashMap::new(), extent.nodes);
    // Each slot comes with whether to open it even without room: a lone child takes its line.
    let mut queue = VecDeque::from([(root.slot, true)]);
    while let Some((parent, is_free)) = queue.pop_front() {
        let asked = extent.opened.get(&Scope::seq(parent)).copied();
        let fits = is_free || room > 0;
        let Some(limit) = asked.or(fits.then_some(extent.children)) else { continue };
        let rows = Row::load(connection, CHILDREN, args![parent, limit])?;
        if asked.is_none() {
            room = room.saturating_sub(rows.len() as u32);
        }
        let (done, pressing): (Vec<_>, Vec<_>) = (rows.iter().filter(|row| row.children > 0))
            .partition(|row| row.ending.is_some_and(|ending| ending != Ending::Failed));
        let entry = |row: &Row| (row.slot, row.is_plain_region() && row.children == 1);
        pressing.into_iter().for_each(|row| queue.push_front(entry(row)));
        queue.extend(done.into_iter().rev().map(entry));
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
