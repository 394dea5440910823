//! The children of a list, and starting those that are not regions.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::future::ready;
use serde_json::Value;
use smithers_db::NodeKind;

use super::choice::Arms;
use super::each::Items;
use super::mount::{About, mount};
use super::shape::Place;
use super::{ChoiceShape, Gate, Node, Opening, Pass, read};
use crate::{Halt, Running};

type Later<'a, T> = Box<dyn FnOnce() -> Result<T, Halt> + Send + 'a>;

/// One child of a list, as the macro describes it. Nothing is evaluated until its turn.
pub struct Child<'a> {
    pub(super) position: u32,
    pub(super) work: Work<'a>,
}

pub(super) enum Work<'a> {
    Single(Single<'a>),
    Choice(Arms<'a>),
    Each(Items<'a>),
}

/// A child that runs exactly once.
pub(super) enum Single<'a> {
    Element(Later<'a, Running<'a>>),
    /// An element whose own children take up this many positions of the list.
    Transparent(u32, Later<'a, Running<'a>>),
    Statement(Running<'a>),
}

impl<'a> Child<'a> {
    fn single(position: u32, single: Single<'a>) -> Self {
        Self { position, work: Work::Single(single) }
    }

    pub fn element(position: u32, props: Later<'a, Running<'a>>) -> Self {
        Self::single(position, Single::Element(props))
    }

    pub fn transparent(position: u32, count: u32, props: Later<'a, Running<'a>>) -> Self {
        Self::single(position, Single::Transparent(count, props))
    }

    /// `{expression}`, which is mounted like the body of a nameless component.
    pub fn braced(position: u32, expression: Later<'a, Running<'a>>) -> Self {
        let about = About { name: None, scopes_keys: false };
        Self::element(position, Box::new(|| Ok(mount(about, Box::pin(async { expression() })))))
    }

    pub fn statement(position: u32, statement: Later<'a, Value>) -> Self {
        Self::async_statement(position, Box::pin(async { statement() }))
    }

    pub fn async_statement(position: u32, statement: Running<'a>) -> Self {
        Self::single(position, Single::Statement(statement))
    }

    pub fn choice(
        position: u32,
        shape: &'static ChoiceShape,
        optional: bool,
        read: Box<dyn Fn(Gate) -> Running<'a> + Send + 'a>,
    ) -> Self {
        Self { position, work: Work::Choice(Arms { shape, optional, read }) }
    }

    pub fn each(
        position: u32,
        iterable: u64,
        only_regions: bool,
        read: Box<dyn Fn(Pass) -> Running<'a> + Send + 'a>,
    ) -> Self {
        Self { position, work: Work::Each(Items { iterable, only_regions, read }) }
    }

    /// The bound makes the closure one that may give its borrows away.
    pub fn part(children: impl FnOnce() -> Vec<Self>) -> Vec<Self> {
        children()
    }

    pub fn join(parts: Vec<Vec<Self>>) -> Vec<Self> {
        parts.into_iter().flatten().collect()
    }

    pub(super) fn is_region(&self) -> bool {
        !matches!(self.work, Work::Single(_))
    }
}

/// Polls a future as far as its first pause. What it has evaluated stays alive inside it.
pub(super) fn advance(mut future: Running<'_>) -> Result<Option<Running<'_>>, Halt> {
    match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result.map(|_| None),
        Poll::Pending => Ok(Some(future)),
    }
}

/// Evaluates the props of an element that may borrow from temporaries.
pub fn lend(element: Running<'_>) -> Result<Running<'_>, Halt> {
    Ok(advance(element)?.expect("an element pauses after its props"))
}

impl<'a> Single<'a> {
    /// Whether an earlier process started it.
    pub fn has_record(&self, parent: &Arc<Node>, position: u32) -> bool {
        let count = if let Single::Transparent(count, _) = self { *count } else { 1 };
        parent.has_record(position..position + count)
    }

    /// Starts the child, takes it up again, or gives its recorded result.
    pub fn start(self, parent: &Arc<Node>, place: Place, wanted: bool) -> Running<'a> {
        let transparent = matches!(self, Single::Transparent(..));
        let record = if transparent { None } else { parent.take_record(place.position) };
        if let Some(result) = record.as_ref().and_then(|record| record.result(parent, wanted)) {
            return Box::pin(ready(result));
        }
        if let Err(halt) = parent.interrupter().check() {
            return Box::pin(ready(Err(halt)));
        }
        let opening = match self {
            Single::Element(_) => Opening::at(place, NodeKind::Element, record),
            Single::Statement(_) => Opening::at(place, NodeKind::Statement, record),
            Single::Transparent(..) => {
                let place = Some(place);
                Opening { place, transparent, ..Opening::new(NodeKind::Element, "", None) }
            }
        };
        let node = parent.open_child(Opening { wanted, ..opening });
        let work: Running<'a> = match self {
            Single::Statement(statement) => {
                Box::pin(async { Node::current().callback(statement).await })
            }
            Single::Element(props) | Single::Transparent(_, props) => {
                let past = node.remounted.then_some(node.cursor);
                node.enter(|| read(past, props).0).unwrap_or_else(|halt| {
                    node.note_unmounted(true);
                    Box::pin(ready(Err(halt)))
                })
            }
        };
        node.drive(work)
    }
}
