//! Pairing the children of a list as it was with those of the list as it is.
//!
//! Two children are paired by their name, or else by their source, or else by lying between paired
//! neighbours. Nothing is guessed: a wrong pair would hand one step's result to another.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use crate::journal::Outline;

/// For each old child, the position of the new one that it is.
pub(super) fn align(old: &[Outline], new: &[Outline]) -> Vec<Option<usize>> {
    let mut alignment =
        Alignment { old, new, moved_to: vec![None; old.len()], is_taken: vec![false; new.len()] };
    alignment.pair_by(|child| Some((&child.tag, child.name.as_ref()?)));
    alignment.pair_by(|child| Some(child.hash));
    let mut gap_start = 0;
    for index in 0..=old.len() {
        let ends_gap = index == old.len() || alignment.moved_to[index].is_some();
        if ends_gap {
            alignment.pair_gap(gap_start..index);
            gap_start = index + 1;
        }
    }
    alignment.moved_to
}

struct Alignment<'o> {
    old: &'o [Outline],
    new: &'o [Outline],
    /// For each old child, the new one that it is.
    moved_to: Vec<Option<usize>>,
    /// For each new child, whether it has been paired.
    is_taken: Vec<bool>,
}

impl<'o> Alignment<'o> {
    fn pair(&mut self, old: usize, new: usize) {
        if self.moved_to[old].is_none() && !self.is_taken[new] {
            self.moved_to[old] = Some(new);
            self.is_taken[new] = true;
        }
    }

    /// Pairs the children whose key occurs exactly once in each list.
    fn pair_by<K: Hash + Eq>(&mut self, key: impl Fn(&'o Outline) -> Option<K> + Copy) {
        let new_positions = positions_by(self.new, key);
        for (key, old) in positions_by(self.old, key) {
            if let [old] = old[..]
                && let Some(&[new]) = new_positions.get(&key).map(Vec::as_slice)
            {
                self.pair(old, new);
            }
        }
    }

    /// Pairs what is left between two paired neighbours: the children that begin both gaps alike,
    /// or all of them if the gaps differ in one child only.
    fn pair_gap(&mut self, gap: Range<usize>) {
        let paired_before = gap.start.checked_sub(1).and_then(|before| self.moved_to[before]);
        let start = paired_before.map_or(0, |new| new + 1);
        let end = self.moved_to.get(gap.end).copied().flatten().unwrap_or(self.new.len());
        if end < start || self.is_taken[start..end].contains(&true) {
            return;
        }
        let pairs = gap.clone().zip(start..end);
        let differs = |&(old, new): &(usize, usize)| self.old[old].hash != self.new[new].hash;
        let changed: Vec<_> = pairs.clone().filter(differs).collect();
        let is_as_long = gap.len() == end - start;
        let count = match changed[..] {
            [] => gap.len(),
            [(old, new)] if is_as_long && may_be_edit(&self.old[old], &self.new[new]) => gap.len(),
            [(first_changed, _), ..] => first_changed - gap.start,
        };
        for (old, new) in pairs.take(count) {
            self.pair(old, new);
        }
    }
}

fn positions_by<'o, K: Hash + Eq>(
    list: &'o [Outline],
    key: impl Fn(&'o Outline) -> Option<K>,
) -> HashMap<K, Vec<usize>> {
    let mut positions = HashMap::<K, Vec<usize>>::new();
    for (position, child) in list.iter().enumerate() {
        if let Some(key) = key(child) {
            positions.entry(key).or_default().push(position);
        }
    }
    positions
}

fn may_be_edit(old: &Outline, new: &Outline) -> bool {
    old.tag == new.tag && (old.name.is_none() || new.name.is_none() || old.name == new.name)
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
