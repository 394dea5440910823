//! The part of a run's tree that is worth showing: what is unfinished or failed, then the newest.

use std::collections::{HashMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use super::rows::{Reader, Row, Siblings};
use super::{DisplayStatus, Inspection, Setback};
use crate::engine::{Ending, NodeKind};
use crate::sqlite::{Connection, ExecutionNo, SqlEnum, args, seq_of};
use crate::time::timestamp;
use crate::{Result, Seq, Spend};

/// How much of a tree to read.
#[derive(Clone, Debug, Default)]
pub struct OutlineLimits {
    /// Once this many nodes have been read, no more are opened.
    pub nodes: u32,
    /// The most children to read of each node.
    pub children: u32,
    /// A node to read and to open, whatever the limits.
    pub selected: Option<Seq>,
    /// A node to read with its neighbours, in place of the siblings that matter most.
    pub page: Option<Seq>,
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
    /// Whether it is an iteration of a loop.
    #[serde(skip)]
    pub is_iteration: bool,
    /// Where it stands.
    pub standing: DisplayStatus,
    /// When it opened.
    pub started_at: Timestamp,
    /// When it ended, or was cut short.
    pub ended_at: Option<Timestamp>,
    /// Why it failed.
    pub error: Option<String>,
    /// What went wrong in it or below it, if it has finished all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<Setback>,
    /// What its own attempts have spent.
    #[serde(skip_serializing_if = "is_nothing")]
    pub spend: Spend,
    /// How many children were not read.
    pub hidden: u64,
    /// The [page](OutlineLimits::page) before the children that were read.
    #[serde(skip)]
    pub earlier: Option<Seq>,
    /// The page after them, and how many of the hidden children follow them.
    #[serde(skip)]
    pub later: Option<(Seq, u64)>,
    /// The children that were read, oldest first.
    pub children: Vec<OutlineNode>,
}

fn is_nothing(spend: &Spend) -> bool {
    spend.calls == 0
}

impl Inspection {
    /// The tree that holds the selected node, or else that of the newest start from the top.
    /// `None` if that has not begun.
    ///
    /// An `if`, `match`, `for` or `{…}` gives its place to its children, if all of those were read.
    pub async fn outline(&self, limits: OutlineLimits) -> Result<Option<OutlineNode>> {
        let read = self.db.read(move |connection, number| read(connection, number, &limits));
        let Some((root, mut below)) = read.await? else { return Ok(None) };
        let rows = below.values().flat_map(|siblings| &siblings.rows);
        let spends = self.spend_by_node(rows.map(|row| seq_of(row.slot)).collect()).await?;
        Ok(Some(self.assemble(root, &mut below, &spends)))
    }

    pub(super) fn assemble(
        &self,
        row: Row,
        below: &mut HashMap<i64, Siblings>,
        spends: &HashMap<Seq, Spend>,
    ) -> OutlineNode {
        let id = seq_of(row.slot);
        let siblings = below.remove(&row.slot).unwrap_or_default();
        let hidden = row.children.saturating_sub(siblings.rows.len() as u64);
        let mut children = Vec::new();
        for row in siblings.rows {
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
        let standing = match (row.ending, &row.setback) {
            (Some(Ending::Failed), _) => DisplayStatus::Failed,
            (Some(_), Some(setback)) => setback.standing(),
            (Some(_), None) => DisplayStatus::Completed,
            (None, _) if any(DisplayStatus::Waiting) && !any(DisplayStatus::Running) => {
                DisplayStatus::Waiting
            }
            (None, _) => self.status_of_open(id),
        };
        let (error, setback) = match row.setback {
            Some(Setback::Failed(message)) if standing == DisplayStatus::Failed => {
                (Some(message), None)
            }
            other => (None, other),
        };
        OutlineNode {
            id,
            label: row.label,
            is_step: row.kind == NodeKind::Step,
            is_iteration: row.kind == NodeKind::Iteration,
            standing,
            started_at: timestamp(row.started_at),
            ended_at: row.ended_at.map(timestamp).or(self.halted_at()),
            error,
            setback,
            spend: spends.get(&id).copied().unwrap_or_default(),
            hidden,
            earlier: siblings.earlier.map(seq_of),
            later: siblings.later.map(|(slot, count)| (seq_of(slot), count)),
            children,
        }
    }
}

/// The root, and the children of each slot that was opened.
type LoadedRows = (Row, HashMap<i64, Siblings>);

fn read(
    connection: &mut Connection,
    number: ExecutionNo,
    limits: &OutlineLimits,
) -> Result<Option<LoadedRows>> {
    let Some(newest_root) = newest_root(connection, number)? else { return Ok(None) };
    let mut reader = Reader { connection, number };
    let selected = limits.selected.map(|node| number.slot(node));
    let page = limits.page.map(|node| number.slot(node));

    // For each node on the way down to those two, the child to which the way leads.
    let mut ways = HashMap::new();
    for target in selected.into_iter().chain(page) {
        ways.extend(reader.ancestry(target)?.into_iter().map(|(child, parent)| (parent, child)));
    }
    let root = ways.get(&number.first_slot()).copied().unwrap_or(number.slot(newest_root));
    let Some(root) = reader.one(root)? else { return Ok(None) };

    let mut below = HashMap::new();
    let mut room = limits.nodes;
    // Each slot comes with its number of children, and with whether to open it even without room.
    // That is so for a region with one child, as the child is shown in its place.
    let mut queue = VecDeque::from([(root.slot, root.children, true)]);
    while let Some((parent, count, is_free)) = queue.pop_front() {
        let way = ways.get(&parent).copied();
        if !is_free && room == 0 && way.is_none() && selected != Some(parent) {
            continue;
        }
        let mut siblings = reader.foremost(parent, count, limits.children)?;
        if let Some(child) = way
            && (way == page || siblings.rows.iter().all(|row| row.slot != child))
        {
            siblings = reader.page(parent, count, child, limits.children)?;
        }
        room = room.saturating_sub(siblings.rows.len() as u32);

        // Unfinished and failed nodes are opened before all others, and finished ones newest first.
        let mut finished = Vec::new();
        for row in siblings.rows.iter().filter(|row| row.children > 0) {
            let entry = (row.slot, row.children, row.is_plain_region() && row.children == 1);
            match row.ending {
                None | Some(Ending::Failed) => queue.push_front(entry),
                Some(_) => finished.push(entry),
            }
        }
        queue.extend(finished.into_iter().rev());
        below.insert(parent, siblings);
    }
    Ok(Some((root, below)))
}

/// The query for a column of the newest root. `?1` is the first slot, and `?2` the code of a root.
macro_rules! of_newest_root {
    ($column:literal) => {
        concat!(
            "SELECT ",
            $column,
            " FROM smithers_nodes WHERE parent = ?1 AND kind = ?2 ORDER BY slot DESC LIMIT 1"
        )
    };
}
pub(super) use of_newest_root;

pub(super) fn newest_root(connection: &mut Connection, number: ExecutionNo) -> Result<Option<Seq>> {
    let arguments = args![number.first_slot(), NodeKind::Root.code()];
    let slot = connection.scalar(of_newest_root!("slot"), arguments)?;
    Ok(slot.map(seq_of))
}
