//! Giving the records of a list's earlier children their positions, in a list that may have been edited.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use smithers_db::engine::{Label, NodeKind, NodeRow};

use super::align::align;
use super::node::Node;
use super::shape::{Place, Shape, Slot};
use crate::failure::Halt;
use crate::journal::{Outline, Record, Session, facts};
use crate::remedy::Remedy;

/// A list as an earlier build had it.
struct OldList {
    children: Vec<Outline>,
    /// For each of them, its position now.
    moved_to: Vec<Option<usize>>,
}

/// Stores what a later build will need in order to recognise the children of this list.
pub(super) fn save_list_outline(session: &Session, shape: &Shape) {
    if session.needs_outline(shape.hash) {
        session.remember(facts::shape(shape.hash), &shape.outline());
    }
}

/// Gives each record its position in `shape`, or refuses the resume.
pub(super) fn match_records(
    node: &Arc<Node>,
    records: Vec<Record>,
    shape: &'static Shape,
    is_ordered: bool,
) -> Result<HashMap<u32, Record>, Halt> {
    let mut by_position = HashMap::new();
    // By the hash of their shape. Records may come from more than one earlier build.
    let mut old_lists = HashMap::new();
    for mut record in records {
        let mut position = Some(record.row.position);
        if record.row.shape != shape.hash {
            let old_list = match old_lists.entry(record.row.shape) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    unknown.insert(OldList::recall(node, &record.row, shape)?)
                }
            };
            position = old_list.follow(node, &mut record, shape);
        }
        match position {
            Some(position) if !by_position.contains_key(&position) => {
                by_position.insert(position, record);
            }
            _ if record.row.kind == NodeKind::Skipped => {}
            _ => return Err(refusal(node, &record, shape)),
        }
    }
    if is_ordered && !old_lists.is_empty() {
        let old_children = old_lists.values().flat_map(|list| &list.children);
        let old_sources = old_children.map(|child| child.hash).collect();
        notice_insertions(node, &by_position, shape, &old_sources);
    }
    Ok(by_position)
}

impl OldList {
    /// The list that `row` was a child of.
    fn recall(node: &Node, row: &NodeRow, now: &Shape) -> Result<Self, Halt> {
        let children = node.session().recall(facts::shape(row.shape))?.unwrap_or_default();
        let moved_to = align(&children, &now.outline());
        Ok(Self { children, moved_to })
    }

    /// Brings the record of one of its children up to date, and gives that child's position now.
    fn follow(&self, node: &Arc<Node>, record: &mut Record, now: &Shape) -> Option<u32> {
        let old_position = record.row.position as usize;
        let position = (*self.moved_to.get(old_position)?)?;
        let slot = &now.slots[position];
        renumber(node.session(), &mut record.row, slot);
        let old_source = self.children[old_position].hash;
        if slot.hash != old_source {
            record.edited_from = Some(old_source);
            // An `if` or a `match` has rules of its own.
            if !matches!(slot.tag, "if" | "match") {
                notice_edit(node, record);
            }
        }
        Some(position as u32)
    }
}

/// Gives a row that has ended the `~2` that its place has now, so that no two share a path.
fn renumber(session: &Session, row: &mut NodeRow, slot: &Slot) {
    let label = Label::renumber(&row.label, slot.number());
    if row.end.is_some() && *label != *row.label {
        row.label = label.into();
        session.save_row(row.clone());
    }
}

/// Says that an edit of something that has ended does not take effect.
pub(super) fn notice_edit(node: &Arc<Node>, record: &Record) {
    if record.is_open() {
        return;
    }
    let path = node.path_to(&record.row.label);
    let past = match record.row.kind {
        NodeKind::Skipped => "it was passed over, so it is not read again",
        _ => "it ran, so its old result is kept",
    };
    let from = node.session().advise(Remedy::From(&path));
    node.notice(format!("`{path}` was edited after {past}; {from} runs it as it is now"), true);
}

/// Names each child that has not started, though a step after it has a result.
fn notice_insertions(
    node: &Arc<Node>,
    by_position: &HashMap<u32, Record>,
    shape: &'static Shape,
    old_sources: &HashSet<u64>,
) {
    let mut next_result: Option<&Record> = None;
    let mut notices = Vec::new();
    for position in (0..shape.slots.len() as u32).rev() {
        let place = Place { shape, position };
        let slot = place.slot();
        // A region that was there before may have had nothing to run yet.
        let is_new = !slot.is_region() || !old_sources.contains(&slot.hash);
        match (by_position.get(&position), next_result) {
            (Some(record), _) if record.has_results() => next_result = Some(record),
            (None, Some(later)) if is_new && slot.tag != "statement" => {
                let path = node.path_to(&place.label(None));
                let later = node.path_to(&later.row.label);
                let from = node.session().advise(Remedy::From(&later));
                notices.push(format!(
                    "`{path}` now comes before `{later}`, whose result predates it and is kept; \
                     {from} runs them in order"
                ));
            }
            _ => {}
        }
    }
    for text in notices.into_iter().rev() {
        node.notice(text, true);
    }
}

fn refusal(node: &Arc<Node>, record: &Record, shape: &Shape) -> Halt {
    let path = node.path_to(&record.row.label);
    let progress = if record.is_open() { "started" } else { "finished" };
    let now = match shape.slots.get(record.row.position as usize) {
        Some(slot) => format!("`{}` at {}:{}", Label::new(slot.kind(None)), shape.file, slot.line),
        None => "nothing".to_owned(),
    };
    let problem = format!(
        "`{path}` had {progress}, but the workflow now has {now} in its place, and no step that \
         is surely the same (a `name` would tell)"
    );
    node.refuse_edit(&problem, &path)
}
