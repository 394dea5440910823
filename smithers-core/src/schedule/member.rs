//! One child in a [`Group`](super::group::Group), whichever kind it is.

use std::future::ready;
use std::sync::Arc;
use std::task::Waker;

use serde_json::Value;
use smithers_db::engine::NodeKind;
use smithers_db::{Seq, json};

use super::child::{Child, Single, Work};
use super::choice::Choice;
use super::each::Each;
use super::flow::NodeFuture;
use super::list::ListMode;
use super::node::{Node, NodeInit};
use super::shape::{Place, Shape};
use crate::failure::Halt;
use crate::journal::Record;

/// What a region needs to know in order to read.
pub(super) struct Reader {
    pub mode: ListMode,
    /// Wakes the group.
    pub waker: Waker,
}

impl Reader {
    /// Whether a region is read again when its signals change.
    pub fn reacts(&self) -> bool {
        matches!(self.mode, ListMode::Live | ListMode::Parallel { .. })
    }

    /// The moment whose state to read, unless that is the present.
    pub fn past(&self) -> Option<Seq> {
        match self.mode {
            ListMode::Snapshot { past } => past,
            _ => None,
        }
    }
}

/// A future that a member has started. For a `for`, the number says how many items started before.
pub(super) type NumberedFuture<'a> = (usize, NodeFuture<'a>);

pub(super) struct Member<'a> {
    pub place: Place,
    pub is_value_used: bool,
    /// Whether it is an `if` with no `else`, whose value is an `Option`.
    is_optional: bool,
    state: State<'a>,
}

enum State<'a> {
    Single(Single<'a>),
    Choice(Choice<'a>),
    /// A `for` stays in this state while it runs, as more items may come.
    Each(Box<Each<'a>>),
    /// Nothing is left to start. This holds the value, once there is one.
    Started(Value),
}

pub(super) struct MemberEnd {
    pub value: Value,
    pub has_started: bool,
}

impl<'a> Member<'a> {
    pub fn new(child: Child<'a>, shape: &'static Shape, parent: &Node) -> Self {
        let place = Place { shape, position: child.position };
        let is_optional = matches!(&child.work, Work::Choice(arms) if arms.is_optional);
        let state = match child.work {
            Work::Single(single) => State::Single(single),
            Work::Choice(arms) => State::Choice(Choice::new(arms, place, parent)),
            Work::Each(items) => State::Each(Box::new(Each::new(items))),
        };
        Self { place, is_value_used: false, is_optional, state }
    }

    /// Its value if it runs nothing.
    pub fn idle_value(&self) -> Value {
        match self.state {
            State::Each(_) => Value::Array(Vec::new()),
            _ => Value::Null,
        }
    }

    pub fn has_work(&mut self, parent: &Arc<Node>, reader: &Reader) -> Result<bool, Halt> {
        let mut found = match &mut self.state {
            State::Single(_) => Ok(true),
            State::Choice(choice) => choice.has_work(parent, reader),
            State::Each(each) => each.has_work(parent, reader),
            State::Started(_) => Ok(false),
        };
        if let Err(halt) = &mut found {
            // A region that cannot be read is given up, or `keep_going` would read it for ever.
            match &mut self.state {
                State::Each(each) => each.give_up(),
                state => *state = State::Started(Value::Null),
            }
            if let Halt::Failed(failure) = halt {
                let place = self.place;
                failure.locate(|| (parent.path_to(&place.label(None)), Some(place.location())));
            }
        }
        found
    }

    /// Starts the work that [`has_work`](Self::has_work) found.
    pub fn start(&mut self, parent: &Arc<Node>) -> Option<NumberedFuture<'a>> {
        let Self { place, is_value_used, .. } = *self;
        if let State::Each(each) = &mut self.state {
            return each.start(parent, || region_init(place, is_value_used, None));
        }
        let future = match self.take_state() {
            State::Single(single) => single.start(parent, place, is_value_used),
            State::Choice(choice) => {
                choice.start(parent, region_init(place, is_value_used, None))?
            }
            State::Each(_) | State::Started(_) => return None,
        };
        Some((0, future))
    }

    /// Takes up what an earlier process started of it, if anything.
    pub fn resume(
        &mut self,
        parent: &Arc<Node>,
        reader: &Reader,
    ) -> Result<Vec<NumberedFuture<'a>>, Halt> {
        if let State::Single(single) = &self.state {
            let future = if single.has_record(parent, self.place.position) {
                self.start(parent)
            } else {
                None
            };
            return Ok(future.into_iter().collect());
        }
        let Some(record) = self.take_region_record(parent)? else { return Ok(Vec::new()) };
        if record.row.kind == NodeKind::Skipped {
            self.state = State::Started(self.idle_value());
            return Ok(Vec::new());
        }
        if let Some(result) = parent.replay(&record, self.is_value_used) {
            self.take_state();
            return Ok(vec![(0, Box::pin(ready(result)))]);
        }

        let init = region_init(self.place, self.is_value_used, Some(record));
        if let State::Each(each) = &mut self.state {
            return each.resume(parent, init, reader);
        }
        match self.take_state() {
            State::Choice(choice) => Ok(vec![(0, choice.resume(parent, init))]),
            _ => Ok(Vec::new()),
        }
    }

    /// `None` if the region has no record, or an edit makes it start anew.
    fn take_region_record(&mut self, parent: &Arc<Node>) -> Result<Option<Record>, Halt> {
        let Some(record) = parent.take_record(self.place.position) else { return Ok(None) };
        let followed = match &mut self.state {
            State::Choice(choice) if record.edited_from.is_some() => {
                choice.follow_edit(parent, self.place, record)
            }
            _ => Ok(Some(record)),
        };
        if followed.is_err() {
            self.take_state();
        }
        followed
    }

    /// Leaves nothing to start.
    fn take_state(&mut self) -> State<'a> {
        std::mem::replace(&mut self.state, State::Started(Value::Null))
    }

    /// For a `for` with `after`: what each of the `failed` items blocks.
    pub fn describe_blocked(
        &mut self,
        failed: &[usize],
        parent: &Node,
        reader: &Reader,
    ) -> Vec<(usize, String)> {
        match &mut self.state {
            State::Each(each) => each.describe_blocked(failed, parent, reader),
            _ => Vec::new(),
        }
    }

    /// Takes in that the future with this number has finished, and keeps its value.
    pub fn set_value(&mut self, number: usize, value: Value) {
        if let State::Each(each) = &mut self.state {
            each.note_finished(number);
        }
        if !self.is_value_used {
            return;
        }
        match &mut self.state {
            State::Each(each) => each.set_value(number, value),
            State::Started(kept) if self.is_optional => *kept = json::some(value),
            State::Started(kept) => *kept = value,
            State::Single(_) | State::Choice(_) => {}
        }
    }

    /// `halt` is how the group ends, unless it gives values.
    pub fn finish(self, halt: Option<&Halt>) -> MemberEnd {
        match self.state {
            State::Started(value) => MemberEnd { value, has_started: true },
            State::Each(each) => each.finish(self.is_value_used, halt),
            State::Single(_) | State::Choice(_) => {
                MemberEnd { value: Value::Null, has_started: false }
            }
        }
    }
}

fn region_init(place: Place, is_value_used: bool, record: Option<Record>) -> NodeInit {
    NodeInit { is_value_used, ..NodeInit::at(place, NodeKind::Region, record) }
}
