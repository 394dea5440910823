//! Scheduling neighbours: regions written next to each other, or all the children of a `<Parallel>`.

use std::future::{poll_fn, ready};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use serde_json::Value;
use smithers_db::{NodeKind, Seq};

use super::choice::Choice;
use super::each::Each;
use super::element::{Single, Work};
use super::running::{Ended, RunningSet};
use super::shape::Place;
use super::{Child, Gate, Gives, Node, Opening, Order, Shape};
use crate::interrupt::Interruption;
use crate::{Failure, Halt, Running};

/// After this many starts in one poll, the commit of those can overlap with starting the rest.
const STARTS_PER_POLL: usize = 256;

/// What a region needs to know in order to read.
pub(super) struct Reader {
    pub order: Order,
    /// Wakes the group.
    pub waker: Waker,
}

impl Reader {
    /// Whether a region is read again when its signals change.
    pub fn reacts(&self) -> bool {
        matches!(self.order, Order::Reactive | Order::Parallel { .. })
    }

    pub fn past(&self) -> Option<Seq> {
        if let Order::Together { past } = self.order { past } else { None }
    }
}

struct Member<'a> {
    place: Place,
    wanted: bool,
    state: State<'a>,
}

enum State<'a> {
    Single(Single<'a>),
    Choice(Choice<'a>),
    Each(Box<Each<'a>>),
    /// Started, with its value once it has one. An `if` with no `else` wraps that in `Some`.
    Started {
        optional: bool,
        value: Value,
    },
}

/// A member, and for a `for` the item.
type Tag = (usize, usize);

pub(super) struct Group<'a> {
    members: Vec<Member<'a>>,
    running: RunningSet<'a, Tag>,
    reader: Reader,
    failures: Vec<Failure>,
    /// A `<Break>` or `<Continue>`.
    leaving: Option<Halt>,
    interrupted: bool,
}

impl<'a> Group<'a> {
    pub fn new(
        order: Order,
        shape: &'static Shape,
        children: impl Iterator<Item = Child<'a>>,
    ) -> Self {
        let node = Node::current();
        let members = children.map(|Child { position, work }| Member {
            place: Place { shape, position },
            wanted: false,
            state: match work {
                Work::Single(single) => State::Single(single),
                Work::Choice(arms) => {
                    State::Choice(Choice::new(arms, Place { shape, position }, &node))
                }
                Work::Each(items) => State::Each(Box::new(Each::new(items))),
            },
        });
        let running = RunningSet::new();
        let reader = Reader { order, waker: running.woken.parent_waker() };
        let (failures, leaving, interrupted) = Default::default();
        Self { members: members.collect(), running, reader, failures, leaving, interrupted }
    }

    /// Says at each poll whether there is work, until the gate is opened.
    pub async fn wait_at(&mut self, gate: &Gate) -> Result<(), Halt> {
        if let Some(Member { state: State::Each(_), .. }) = self.members.last() {
            gate.signs().idle_value = Value::Array(Vec::new());
        }
        poll_fn(|cx| {
            if gate.signs().open {
                return Poll::Ready(Ok(()));
            }
            self.running.woken.register(cx.waker());
            let node = Node::current();
            self.read_together(&node)?;
            let found = self.find_work(&node)?;
            gate.signs().found = found;
            Poll::Pending
        })
        .await
    }

    pub async fn run(mut self: Box<Self>, node: &Arc<Node>, gives: Gives) -> Result<Value, Halt> {
        let last = self.members.len() - 1;
        for (index, member) in self.members.iter_mut().enumerate() {
            member.wanted = gives == Gives::All || (gives == Gives::Last && index == last);
        }
        let mut resumed = false;
        poll_fn(|cx| {
            for ended in self.running.poll_woken(cx) {
                self.note(ended);
            }
            if !std::mem::replace(&mut resumed, true) {
                self.resume(node);
            }
            self.start_work(node, cx)
        })
        .await;

        let mut values = self.finish(node)?;
        Ok(match gives {
            Gives::All if values.len() > 1 => Value::Array(values),
            _ => values.pop().unwrap_or_default(),
        })
    }

    /// Gives the children that an earlier process started their places, before any other starts.
    fn resume(&mut self, node: &Arc<Node>) {
        for index in 0..self.members.len() {
            let Member { place, wanted, state } = &mut self.members[index];
            let (place, wanted) = (*place, *wanted);
            if let State::Single(single) = state {
                if single.has_record(node, place.position) {
                    self.start(node, index);
                }
                continue;
            }
            let Some(mut record) = node.take_record(place.position) else { continue };
            if let (State::Choice(choice), Some(_)) = (&mut *state, record.edited_from) {
                match choice.follow_edit(node, place, record) {
                    Ok(Some(kept)) => record = kept,
                    Ok(None) => continue,
                    Err(halt) => {
                        *state = State::Started { optional: false, value: Value::Null };
                        self.halt(halt);
                        continue;
                    }
                }
            }
            if record.row.kind == NodeKind::Skipped {
                *state = State::Started { optional: false, value: state.idle_value() };
                continue;
            }
            let optional = matches!(state, State::Choice(choice) if choice.is_optional());
            let started = State::Started { optional, value: Value::Null };
            if let Some(result) = record.result(node, wanted) {
                *state = started;
                self.note(((index, 0), result));
                continue;
            }
            let opening = Opening { wanted, ..Opening::at(place, NodeKind::Region, Some(record)) };
            let open = match std::mem::replace(state, started) {
                State::Choice(choice) => vec![(0, choice.resume(node, opening))],
                State::Each(mut each) => {
                    let open = each.resume(node, opening, &self.reader);
                    *state = State::Each(each);
                    open.unwrap_or_else(|halt| vec![(0, Box::pin(ready(Err(halt))))])
                }
                State::Single(_) | State::Started { .. } => Vec::new(),
            };
            for (item, future) in open {
                self.launch((index, item), future);
            }
        }
        if let Err(halt) = self.read_together(node) {
            self.halt(halt);
        }
    }

    fn read_together(&mut self, node: &Arc<Node>) -> Result<(), Halt> {
        if let Order::Together { .. } = self.reader.order {
            for member in &mut self.members {
                member.has_work(node, &self.reader)?;
            }
        }
        Ok(())
    }

    fn find_work(&mut self, node: &Arc<Node>) -> Result<Option<usize>, Halt> {
        for (index, member) in self.members.iter_mut().enumerate() {
            if member.has_work(node, &self.reader)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn may_start(&self) -> bool {
        let (limit, keep_going) = match self.reader.order {
            Order::Parallel { limit, keep_going } => (limit, keep_going),
            _ => (1, false),
        };
        let halted = self.interrupted || self.leaving.is_some();
        self.running.len() < limit && !halted && (keep_going || self.failures.is_empty())
    }

    /// Ready when nothing runs and nothing can start.
    fn start_work(&mut self, node: &Arc<Node>, cx: &Context<'_>) -> Poll<()> {
        for started in 0.. {
            if !self.may_start() {
                break;
            }
            if started == STARTS_PER_POLL {
                node.session.wake_when_caught_up(cx.waker());
                return Poll::Pending;
            }
            match self.find_work(node) {
                Ok(None) => break,
                Ok(Some(_)) if node.interrupter().check().is_err() => self.interrupted = true,
                Ok(Some(index)) => self.start(node, index),
                Err(halt) => self.halt(halt),
            }
        }
        if self.running.len() == 0 {
            return Poll::Ready(());
        }
        if self.leaving.is_some() || !self.failures.is_empty() {
            node.state().winding_down = true;
        }
        Poll::Pending
    }

    fn start(&mut self, node: &Arc<Node>, index: usize) {
        let Member { place, wanted, state } = &mut self.members[index];
        let opening = || Opening { wanted: *wanted, ..Opening::at(*place, NodeKind::Region, None) };
        let optional = matches!(state, State::Choice(choice) if choice.is_optional());
        let started =
            match std::mem::replace(state, State::Started { optional, value: Value::Null }) {
                State::Single(single) => Some((0, single.start(node, *place, *wanted))),
                State::Choice(choice) => choice.start(node, opening()).map(|arm| (0, arm)),
                State::Each(mut each) => {
                    let item = each.start(node, opening);
                    *state = State::Each(each);
                    item
                }
                State::Started { .. } => None,
            };
        if let Some((item, future)) = started {
            self.launch((index, item), future);
        }
    }

    fn launch(&mut self, tag: Tag, future: Running<'a>) {
        if let Some(ended) = self.running.start(tag, future) {
            self.note(ended);
        }
    }

    fn note(&mut self, ((index, item), result): Ended<Tag>) {
        let Member { wanted, state, .. } = &mut self.members[index];
        match (result, state) {
            (Err(halt), _) => self.halt(halt),
            (Ok(_), _) if !*wanted => {}
            (Ok(result), State::Each(each)) => each.set_value(item, result),
            (Ok(result), State::Started { optional, value }) => {
                *value = if *optional { smithers_db::json::some(result) } else { result };
            }
            (Ok(_), State::Single(_) | State::Choice(_)) => {}
        }
    }

    fn halt(&mut self, halt: Halt) {
        match halt {
            Halt::Failed(failure) => self.failures.push(failure),
            Halt::Interrupted => self.interrupted = true,
            leaving => _ = self.leaving.get_or_insert(leaving),
        }
    }

    /// Ends the regions, and gives each member's value.
    fn finish(self: Box<Self>, node: &Arc<Node>) -> Result<Vec<Value>, Halt> {
        // A `<Stop>` exits with success, so it must not hide a failure beside it.
        let stopping = matches!(node.interrupter().reason(), Some(Interruption::Stop(_)));
        let halt = match Failure::several(self.failures) {
            Some(failure) if stopping || !self.interrupted => Some(Halt::Failed(failure)),
            _ if self.interrupted => Some(Halt::Interrupted),
            _ => self.leaving,
        };
        // Regions that are read together are read against the same state again on resume.
        let records_skips = halt.is_none() && !matches!(self.reader.order, Order::Together { .. });
        let values = self.members.into_iter().map(|Member { place, wanted, state }| {
            let skipped = |value| {
                if records_skips {
                    _ = node
                        .open_child(Opening::at(place, NodeKind::Skipped, None))
                        .end(Ok(Value::Null));
                }
                value
            };
            match state {
                State::Started { value, .. } => value,
                State::Each(each) => each.finish(wanted, halt.as_ref()).unwrap_or_else(skipped),
                State::Single(_) | State::Choice(_) => skipped(Value::Null),
            }
        });
        let values = values.collect();
        halt.map_or(Ok(values), Err)
    }
}

impl State<'_> {
    /// The value of a region that ran nothing.
    fn idle_value(&self) -> Value {
        if let State::Each(_) = self { Value::Array(Vec::new()) } else { Value::Null }
    }
}

impl Member<'_> {
    fn has_work(&mut self, node: &Arc<Node>, reader: &Reader) -> Result<bool, Halt> {
        let found = match &mut self.state {
            State::Single(_) => Ok(true),
            State::Choice(choice) => choice.has_work(node, reader),
            State::Each(each) => each.has_work(node, reader),
            State::Started { .. } => Ok(false),
        };
        found.map_err(|mut halt| {
            // A region that cannot be read is given up, or `keep_going` would read it for ever.
            match &mut self.state {
                State::Each(each) => each.give_up(),
                state => *state = State::Started { optional: false, value: Value::Null },
            }
            if let Halt::Failed(failure) = &mut halt {
                let place = self.place;
                failure.locate(|| (node.path_to(&place.label(None)), Some(place.location())));
            }
            halt
        })
    }
}
