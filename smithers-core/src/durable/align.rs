//! Matching a list as it was to the list as it is, so that no result goes to a different step.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smithers_db::{NodeKind, NodeRow};

use super::{Record, Session};
use crate::schedule::{Node, Place, Shape, Slot};
use crate::{Halt, facts};

/// One child of a list, as the journal keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Outline {
    tag: String,
    pub name: Option<String>,
    pub hash: u64,
}

pub(crate) fn outline(shape: &Shape) -> Vec<Outline> {
    let slots = shape.slots.iter();
    slots
        .map(|s| Outline { tag: s.tag.into(), name: s.name.map(Into::into), hash: s.hash })
        .collect()
}

/// The keys that occur exactly once, with where.
fn unique<'o, K: Hash + Eq>(
    list: &'o [Outline],
    key: impl Fn(&'o Outline) -> Option<K>,
) -> HashMap<K, Option<usize>> {
    let mut found = HashMap::new();
    for (index, key) in list.iter().enumerate().filter_map(|(i, child)| Some((i, key(child)?))) {
        found.entry(key).and_modify(|place| *place = None).or_insert(Some(index));
    }
    found
}

struct Alignment<'o> {
    old: &'o [Outline],
    new: &'o [Outline],
    /// For each old child, the new one that it is.
    moved_to: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl<'o> Alignment<'o> {
    fn pair(&mut self, old: usize, new: usize) {
        if self.moved_to[old].is_none() && !std::mem::replace(&mut self.taken[new], true) {
            self.moved_to[old] = Some(new);
        }
    }

    fn pair_by<K: Hash + Eq>(&mut self, key: impl Fn(&'o Outline) -> Option<K> + Copy) {
        let new = unique(self.new, key);
        for (key, old) in unique(self.old, key) {
            if let (Some(old), Some(&Some(new))) = (old, new.get(&key)) {
                self.pair(old, new);
            }
        }
    }

    /// Pairs what is left between two matched neighbours: the children that begin both gaps
    /// alike, or all of them if the gaps differ in one child only.
    fn pair_gap(&mut self, old: std::ops::Range<usize>) {
        let after = old.start.checked_sub(1).and_then(|before| self.moved_to[before]);
        let start = after.map_or(0, |new| new + 1);
        let end = self.moved_to.get(old.end).copied().flatten().unwrap_or(self.new.len());
        if end < start || self.taken[start..end].contains(&true) {
            return;
        }
        let pairs = old.clone().zip(start..end);
        let differs = |&(old, new): &(usize, usize)| self.old[old].hash != self.new[new].hash;
        let changed: Vec<_> = pairs.clone().filter(differs).collect();
        let count = match changed[..] {
            [] => old.len(),
            [(a, b)] if old.len() == end - start && is_edit(&self.old[a], &self.new[b]) => {
                old.len()
            }
            [(first, _), ..] => first - old.start,
        };
        pairs.take(count).for_each(|(old, new)| self.pair(old, new));
    }
}

fn is_edit(old: &Outline, new: &Outline) -> bool {
    old.tag == new.tag && (old.name.is_none() || new.name.is_none() || old.name == new.name)
}

/// For each old child, the position of the new one that it is.
pub(crate) fn align(old: &[Outline], new: &[Outline]) -> Vec<Option<usize>> {
    let (moved_to, taken) = (vec![None; old.len()], vec![false; new.len()]);
    let mut alignment = Alignment { old, new, moved_to, taken };
    alignment.pair_by(|child| Some((&child.tag, child.name.as_ref()?)));
    alignment.pair_by(|child| Some(child.hash));
    let mut start = 0;
    for end in 0..=old.len() {
        if alignment.moved_to.get(end).is_none_or(Option::is_some) {
            alignment.pair_gap(start..end);
            start = end + 1;
        }
    }
    alignment.moved_to
}

impl Session {
    /// Gives each record its position in `shape`, or refuses the resume.
    pub fn place(
        &self,
        node: &Arc<Node>,
        records: Vec<Record>,
        shape: &'static Shape,
        is_ordered: bool,
    ) -> Result<HashMap<u32, Record>, Halt> {
        let mut placed = HashMap::new();
        let mut edits = HashMap::new();
        for mut record in records {
            let mut position = Some(record.row.position as usize);
            if record.row.shape != shape.hash {
                let (old, moved_to) = match edits.entry(record.row.shape) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(unknown) => {
                        let old = self.recall(facts::shape(record.row.shape))?.unwrap_or_default();
                        let moved_to = align(&old, &outline(shape));
                        unknown.insert((old, moved_to))
                    }
                };
                let before = record.row.position as usize;
                position = moved_to.get(before).copied().flatten();
                if let Some(position) = position {
                    self.renumber(&mut record.row, &shape.slots[position]);
                }
                if let Some(slot) = position.map(|position| &shape.slots[position])
                    && slot.hash != old[before].hash
                {
                    record.edited_from = Some(old[before].hash);
                    // An `if` or a `match` has rules of its own.
                    if !matches!(slot.tag, "if" | "match") {
                        notice_edit(node, &record);
                    }
                }
            }
            match position.map(|position| position as u32).filter(|p| !placed.contains_key(p)) {
                Some(position) => _ = placed.insert(position, record),
                None if record.row.kind == NodeKind::Skipped => {}
                None => return Err(refusal(node, &record, shape)),
            }
        }
        if is_ordered && !edits.is_empty() {
            let old_sources = edits.values().flat_map(|(old, _)| old).map(|child| child.hash);
            notice_insertions(node, &placed, shape, &old_sources.collect());
        }
        Ok(placed)
    }

    /// Gives a row that has ended the `~2` that its place has now, so that no two share a path.
    fn renumber(&self, row: &mut NodeRow, slot: &Slot) {
        let label = slot.numbered(Slot::unnumbered(&row.label).to_owned());
        if row.end.is_some() && *label != *row.label {
            row.label = label.into();
            self.save_row(row.clone());
        }
    }
}

/// Says that an edit of something that has ended does not take effect.
pub(crate) fn notice_edit(node: &Arc<Node>, record: &Record) {
    if record.row.end.is_none() {
        return;
    }
    let path = node.path_to(&record.row.label);
    let past = match record.row.kind {
        NodeKind::Skipped => "it was passed over, so it is not read again",
        _ => "it ran, so its old result is kept",
    };
    let text = format!("`{path}` was edited after {past}; `--from '{path}'` runs it as it is now");
    node.notice(text, true);
}

/// Names each child that has not started, though a step after it has a result.
fn notice_insertions(
    node: &Arc<Node>,
    placed: &HashMap<u32, Record>,
    shape: &'static Shape,
    old_sources: &HashSet<u64>,
) {
    let mut next_result: Option<&Record> = None;
    let mut notices = Vec::new();
    for position in (0..shape.slots.len() as u32).rev() {
        let slot = &shape.slots[position as usize];
        // A region that was there before may have had nothing to run yet.
        let is_new = !slot.is_region() || !old_sources.contains(&slot.hash);
        match (placed.get(&position), next_result) {
            (Some(record), _) if record.has_results() => next_result = Some(record),
            (None, Some(later)) if is_new && slot.tag != "statement" => {
                let path = node.path_to(&Place { shape, position }.label(None));
                let later = node.path_to(&later.row.label);
                notices.push(format!(
                    "`{path}` now comes before `{later}`, whose result predates it and is kept; \
                     `--from '{later}'` runs them in order"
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
    let progress = if record.row.end.is_some() { "finished" } else { "started" };
    let now = match shape.slots.get(record.row.position as usize) {
        Some(slot) => {
            let name = slot.name.map(|name| format!("({name})")).unwrap_or_default();
            format!("`{}{name}` at {}:{}", slot.tag, shape.file, slot.line)
        }
        None => "nothing".to_owned(),
    };
    let problem = format!(
        "`{path}` had {progress}, but the workflow now has {now} in its place, and no step that \
         is surely the same (a `name` would tell)"
    );
    node.refuse(&problem, &path)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a child: its source, with its tag first and any name after a colon.
    fn matched(old: &str, new: &str) -> String {
        let list = |text: &str| -> Vec<Outline> {
            let child = |word: &str| Outline {
                tag: word[..1].into(),
                name: word.split_once(':').map(|(_, name)| name.into()),
                hash: word.bytes().fold(0, |hash, byte| hash * 256 + u64::from(byte)),
            };
            text.split(' ').map(child).collect()
        };
        let moved_to = align(&list(old), &list(new));
        moved_to.iter().map(|new| new.map_or("-".into(), |new| new.to_string())).collect()
    }

    #[test]
    fn unchanged_children_are_found_wherever_they_moved() {
        assert_eq!(matched("A1 A2", "A2 A1"), "10");
        assert_eq!(matched("A1 A2", "A0 A1 A3 A2"), "13");
    }

    #[test]
    fn a_name_outweighs_the_source() {
        assert_eq!(matched("A1:x A2:y", "A3:y A4:x"), "10");
    }

    #[test]
    fn one_changed_child_between_matched_neighbours_is_paired() {
        assert_eq!(matched("A1 A2 A3", "A1 A9 A3"), "012");
        assert_eq!(matched("C A1 C", "C A2 C"), "012");
    }

    #[test]
    fn nothing_is_guessed() {
        assert_eq!(matched("A1 A2", "A3 A4"), "--");
        assert_eq!(matched("A1 A2", "A1 A3 A4"), "0-");
        assert_eq!(matched("A1 A2 A3", "A1 A3"), "0-1");
        assert_eq!(matched("A1", "B1"), "-");
        assert_eq!(matched("A1:x", "A1:y"), "-");
        assert_eq!(matched("C", "A1 C C"), "-");
    }
}
