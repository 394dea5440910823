//! `if` and `match`: regions that run at most one arm.

use std::sync::Arc;

use futures_util::future::ready;
use smithers_db::Seq;

use super::element::advance;
use super::group::Reader;
use super::{Gate, Node, Opening, read};
use crate::reactive::{Reads, Watcher};
use crate::{Halt, Running};

pub(super) struct Arms<'a> {
    /// A hash of each arm's condition or pattern.
    pub heads: &'static [u64],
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
        gate.signs().forced = forced;
        let (arm, reads) = read(past, || advance((self.read)(gate.clone())));
        let found = gate.signs().found;
        (arm.map(|arm| found.zip(arm)), reads)
    }

    fn describe(&self, arm: usize) -> String {
        format!("{arm}/{}/{}", self.heads.len(), self.heads[arm])
    }

    /// The arm that [`describe`](Self::describe) meant, even if arms have been edited since.
    fn recognise(&self, description: &str) -> Option<usize> {
        let mut numbers = description.split('/').map(|number| number.parse::<u64>().ok());
        let (arm, count, head) = (numbers.next()?? as usize, numbers.next()??, numbers.next()??);
        if self.heads.get(arm) == Some(&head) {
            return Some(arm);
        }
        let moved = self.heads.iter().position(|&other| other == head);
        moved.or((count == self.heads.len() as u64).then_some(arm))
    }
}

impl<'a> Choice<'a> {
    pub fn new(arms: Arms<'a>) -> Self {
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
        let detail = Some(self.arms.describe(arm).into());
        let node = parent.open_child(Opening { detail, cursor: Some(cursor), ..opening });
        node.state().watched = reads;
        Some(node.drive(body))
    }

    /// Enters the recorded arm again, with what it bound then.
    pub fn resume(self, parent: &Arc<Node>, opening: Opening) -> Running<'a> {
        let node = parent.open_child(opening);
        let recorded = node.state().detail.as_ref().and_then(|arm| self.arms.recognise(arm));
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
