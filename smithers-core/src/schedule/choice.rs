//! `if` and `match`: regions that run at most one arm.

use std::sync::Arc;

use futures_util::future::ready;
use smithers_db::{Ending, NodeKind, Seq};

use super::choice_edit::{ChoiceEdit, RecordedArm, save_outline};
use super::element::advance;
use super::group::Reader;
use super::{ChoiceShape, Gate, Node, Opening, Place, read};
use crate::durable::{Record, notice_edit};
use crate::reactive::{Reads, Watcher};
use crate::{Halt, Running};

pub(super) struct Arms<'a> {
    pub shape: &'static ChoiceShape,
    /// Whether it is an `if` with no `else`.
    pub optional: bool,
    pub read: Box<dyn Fn(Gate) -> Running<'a> + Send + 'a>,
}

/// An arm that has been chosen, waiting at its gate with what its pattern bound.
type Chosen<'a> = (usize, Running<'a>);

pub(super) struct Choice<'a> {
    arms: Arms<'a>,
    reading: Option<Reading<'a>>,
}

struct Reading<'a> {
    chosen: Option<Chosen<'a>>,
    cursor: Seq,
    reads: Reads,
    watcher: Option<Watcher>,
}

impl<'a> Arms<'a> {
    fn choose(
        &self,
        past: Option<Seq>,
        forced: Option<usize>,
    ) -> (Result<Option<Chosen<'a>>, Halt>, Reads) {
        let gate = Gate::default();
        gate.signs().arms = self.shape.arms;
        gate.signs().forced = forced;
        let (arm, reads) = read(past, || advance((self.read)(gate.clone())));
        let found = gate.signs().found;
        (arm.map(|arm| found.zip(arm)), reads)
    }
}

impl<'a> Choice<'a> {
    pub fn new(arms: Arms<'a>, place: Place, node: &Node) -> Self {
        save_outline(&node.session, place, arms.shape);
        Self { arms, reading: None }
    }

    pub fn is_optional(&self) -> bool {
        self.arms.optional
    }

    pub fn has_work(&mut self, node: &Node, reader: &Reader) -> Result<bool, Halt> {
        self.reading.take_if(|reading| reading.watcher.as_ref().is_some_and(Watcher::changed));
        if self.reading.is_none() {
            let cursor = reader.past().unwrap_or_else(|| node.session.now());
            let (chosen, reads) = self.arms.choose(reader.past(), None);
            let watcher = reader.reacts().then(|| Watcher::new(&reads, &reader.waker));
            self.reading = Some(Reading { chosen: chosen?, cursor, reads, watcher });
        }
        Ok(self.reading.as_ref().is_some_and(|reading| reading.chosen.is_some()))
    }

    /// Starts the arm that [`has_work`](Self::has_work) found.
    pub fn start(self, parent: &Arc<Node>, opening: Opening) -> Option<Running<'a>> {
        let Reading { chosen, cursor, reads, .. } = self.reading?;
        let (arm, body) = chosen?;
        let detail = Some(RecordedArm::of(self.arms.shape, arm).to_string().into());
        let node = parent.open_child(Opening { detail, cursor: Some(cursor), ..opening });
        node.state().watched = reads;
        Some(node.drive(body))
    }

    /// Fits the record of an edited region to its source. `None` if the region starts anew.
    pub fn follow_edit(
        &mut self,
        parent: &Arc<Node>,
        place: Place,
        mut record: Record,
    ) -> Result<Option<Record>, Halt> {
        let has_failed = record.row.end.as_ref().is_some_and(|end| end.ending == Ending::Failed);
        let edit = ChoiceEdit::new(parent, &record, self.arms.shape)?;
        let Some(edit) = edit.filter(|_| !has_failed) else {
            notice_edit(parent, &record);
            return Ok(Some(record));
        };

        let cursor = record.row.cursor;
        let mut reading = None;
        let mut picked = edit.recorded.map(|arm| arm.index);
        if edit.changes_conditions() != Some(false) {
            let (chosen, reads) = self.arms.choose(Some(cursor), None);
            let chosen = chosen?;
            picked = chosen.as_ref().map(|(arm, _)| *arm);
            reading = picked.map(|_| Reading { chosen, cursor, reads, watcher: None });
        }

        let goes_on = match picked {
            Some(arm) => edit.holds_started_steps(arm, &record)?,
            None => record.row.kind == NodeKind::Skipped,
        };
        if goes_on {
            if let Some(arm) = picked {
                record.row.detail = Some(RecordedArm::of(self.arms.shape, arm).to_string().into());
                notice_edit(parent, &record);
            }
            return Ok(Some(record));
        }

        let path = parent.path_to(&record.row.label);
        let location = place.location();
        if edit.changes_conditions() != Some(true) {
            let problem = format!(
                "`{path}` at {location} no longer leads to a step that had started (a `name` \
                 identifies one that was only changed)"
            );
            return Err(parent.refuse(&problem, &path));
        }
        if record.has_results() {
            let problem = format!(
                "the condition of `{path}` at {location} was edited, and does not lead to the steps \
                 that have already run there"
            );
            return Err(parent.refuse(&problem, &path));
        }
        let now = if picked.is_some() { "takes another arm" } else { "takes no arm" };
        let text = format!(
            "the condition of `{path}` was edited, and now {now}; nothing there had finished"
        );
        parent.notice(text, true);
        record.discard(&parent.session);
        self.reading = reading;
        Ok(None)
    }

    /// Enters the recorded arm again, with what it bound then.
    pub fn resume(self, parent: &Arc<Node>, opening: Opening) -> Running<'a> {
        let node = parent.open_child(opening);
        let recorded =
            node.state().detail.as_deref().and_then(RecordedArm::parse).map(|it| it.index);
        let is_recorded = |chosen: &Chosen<'a>| Some(chosen.0) == recorded;

        // A loop inside the arm needs to know what the condition reads, whatever it says today.
        let (chosen, reads) = self.arms.choose(Some(node.cursor), None);
        node.state().watched = reads;
        let forced = || self.arms.choose(Some(node.cursor), recorded).0.ok()?.filter(is_recorded);
        match chosen.ok().flatten().filter(is_recorded).or_else(forced) {
            Some((_, body)) => node.drive(body),
            None => {
                let (path, location) = (node.path(), node.location().unwrap_or_default());
                let problem =
                    format!("`{path}` at {location} no longer chooses the arm that it started");
                Box::pin(ready(Err(node.refuse(&problem, &path))))
            }
        }
    }
}
