//! Comparing an `if` or a `match` as it was with its edited source.

use std::sync::Arc;

use smithers_db::engine::NodeKind;

use crate::failure::Halt;
use crate::journal::{ArmOutline, ChoiceOutline, Outline, Record, RecordedArm, Session, facts};
use crate::schedule::align::align;
use crate::schedule::node::Node;
use crate::schedule::shape::{ChoiceShape, Place};

impl ChoiceOutline {
    fn of(shape: &ChoiceShape) -> Self {
        let arms = shape.arms.iter();
        let arms = arms.map(|arm| ArmOutline { head: arm.head, children: arm.body.outline() });
        Self { scrutinee: shape.scrutinee, arms: arms.collect() }
    }

    fn heads(&self) -> impl Iterator<Item = u64> {
        self.arms.iter().map(|arm| arm.head)
    }

    /// How many children of the other arms have this source.
    fn count_outside(&self, arm: usize, source: u64) -> usize {
        let others = self.arms.iter().enumerate().filter(|(index, _)| *index != arm);
        others.flat_map(|(_, other)| &other.children).filter(|child| child.hash == source).count()
    }
}

/// Stores what a later build will need in order to judge an edit of this region.
pub(super) fn save_choice_outline(session: &Session, place: Place, shape: &ChoiceShape) {
    let source = place.slot().hash;
    if session.needs_outline(source.cast_signed()) {
        session.remember(facts::choice(source), &ChoiceOutline::of(shape));
    }
}

/// A region that an earlier build recorded, beside its source now.
pub(super) struct ChoiceEdit<'n> {
    session: &'n Session,
    /// `None` if the region was passed over.
    pub recorded: Option<RecordedArm>,
    /// `None` for a region that format 1 recorded.
    old: Option<ChoiceOutline>,
    new: ChoiceOutline,
}

impl<'n> ChoiceEdit<'n> {
    /// `None` if too little is known of the region as it was to judge the edit.
    pub fn new(
        parent: &'n Arc<Node>,
        record: &Record,
        shape: &ChoiceShape,
    ) -> Result<Option<Self>, Halt> {
        let Some(source) = record.edited_from else { return Ok(None) };
        let session = parent.session();
        let old = session.recall(facts::choice(source))?;
        if old.is_none() && !record.is_open() {
            return Ok(None);
        }
        let recorded = record.row.detail.as_deref().and_then(RecordedArm::parse);
        Ok(Some(Self { session, recorded, old, new: ChoiceOutline::of(shape) }))
    }

    /// Whether a condition, a pattern or the scrutinee has changed. Format 1 stored only those of
    /// the arm that was taken, so this is `None` where another may have.
    pub fn changes_conditions(&self) -> Option<bool> {
        if let Some(old) = &self.old {
            return Some(old.scrutinee != self.new.scrutinee || !old.heads().eq(self.new.heads()));
        }
        let recorded = self.recorded?;
        if self.new.heads().nth(recorded.index) != Some(recorded.head) {
            return Some(true);
        }
        // Nothing comes before the first condition of an `if`.
        (recorded.index == 0 && self.new.scrutinee == 0).then_some(false)
    }

    /// Whether every step that the region had started is in the new arm with this index.
    pub fn holds_started_steps(&self, arm: usize, region: &Record) -> Result<bool, Halt> {
        let (Some(recorded), Some(new)) = (self.recorded, self.new.arms.get(arm)) else {
            return Ok(false);
        };
        if !region.is_open() {
            return Ok(self.holds_finished_arm(recorded, arm));
        }
        let is_started =
            |child: &&Record| child.row.shape != 0 && child.row.kind != NodeKind::Skipped;
        for child in region.children.iter().filter(is_started) {
            let old = self.session.recall(facts::shape(child.row.shape))?.unwrap_or_default();
            let position = child.row.position as usize;
            let Some(&Some(moved_to)) = align(&old, &new.children).get(position) else {
                return Ok(false);
            };
            let now = &new.children[moved_to];
            if !self.is_same_step(recorded, arm, &old[position], now, child.has_results()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The children of a region that has ended are not loaded, so all count as finished.
    fn holds_finished_arm(&self, recorded: RecordedArm, arm: usize) -> bool {
        let old = self.old.as_ref().and_then(|old| old.arms.get(recorded.index));
        let Some(old) = old.map(|old| &old.children) else { return false };
        let new = &self.new.arms[arm].children;
        old.iter().zip(align(old, new)).all(|(old, moved_to)| match moved_to {
            Some(position) => self.is_same_step(recorded, arm, old, &new[position], true),
            // As with any container that has ended, the rest of an edit does not take effect.
            None => self.keeps_condition(recorded, arm) && !self.has_left(recorded, arm, old),
        })
    }

    /// Whether two children that their lists would pair are one step. Those whose source differs
    /// are only if they are in the same arm, and neither has moved there from another.
    fn is_same_step(
        &self,
        recorded: RecordedArm,
        arm: usize,
        old: &Outline,
        new: &Outline,
        has_results: bool,
    ) -> bool {
        if old.hash == new.hash {
            return true;
        }
        if self.has_left(recorded, arm, old) || self.has_arrived(recorded, arm, new) {
            return false;
        }
        let keeps_place = recorded.index == arm && recorded.count == self.new.arms.len();
        let keeps_name = old.name.is_some() && old.name == new.name;
        // With the condition changed too, a place alone is too little to hand a result over by.
        self.keeps_condition(recorded, arm) || (keeps_place && (keeps_name || !has_results))
    }

    fn keeps_condition(&self, recorded: RecordedArm, arm: usize) -> bool {
        recorded.head == self.new.arms[arm].head
            && self.old.as_ref().is_none_or(|old| old.scrutinee == self.new.scrutinee)
    }

    fn count_outside_before(&self, recorded: RecordedArm, child: &Outline) -> usize {
        self.old.as_ref().map_or(0, |old| old.count_outside(recorded.index, child.hash))
    }

    fn has_left(&self, recorded: RecordedArm, arm: usize, child: &Outline) -> bool {
        self.new.count_outside(arm, child.hash) > self.count_outside_before(recorded, child)
    }

    fn has_arrived(&self, recorded: RecordedArm, arm: usize, child: &Outline) -> bool {
        self.new.count_outside(arm, child.hash) < self.count_outside_before(recorded, child)
    }
}
