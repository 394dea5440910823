//! Running the children of one list.

use std::sync::Arc;

use serde_json::Value;
use smithers_db::Seq;

use super::element::Work;
use super::group::Group;
use super::shape::Place;
use super::{Child, Gate, Node, Shape};
use crate::{Halt, Running};

/// How a list runs its children.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// One after another. Regions written next to each other stay subscribed while one works.
    Reactive,
    /// One after another, and each region is read once.
    Once,
    /// Only regions, all read once at the start: against the state at `past`, on resume.
    Together {
        past: Option<Seq>,
    },
    Parallel {
        limit: usize,
        keep_going: bool,
    },
}

/// Which of its children's values a list gives.
#[derive(Clone, Copy, PartialEq)]
pub enum Gives {
    Nothing,
    Last,
    All,
}

/// A list that is about to run, as the current node's children.
pub struct List {
    order: Order,
    /// `None` inside a transparent element, whose children belong to the list around it.
    shape: Option<&'static Shape>,
    /// If it may not start until it has work and is let through.
    gate: Option<Gate>,
}

impl List {
    pub(crate) fn new(order: Order) -> Self {
        Self { order, shape: None, gate: None }
    }

    pub(crate) fn gated(order: Order, gate: Gate) -> Self {
        Self { order, shape: None, gate: Some(gate) }
    }

    pub fn ordinary() -> Self {
        Self::new(Order::Reactive)
    }

    #[must_use]
    pub fn of(self, shape: &'static Shape) -> Self {
        Self { shape: Some(shape), ..self }
    }

    /// Runs some of the children. A list with `let`s is run in several parts.
    pub fn run<'a>(&self, gives: Gives, children: Vec<Child<'a>>) -> Running<'a> {
        Box::pin(run(self.order, self.shape, self.gate.clone(), gives, false, children))
    }

    pub(crate) fn bind<'a>(&self, child: Child<'a>) -> Running<'a> {
        Box::pin(run(self.order, self.shape, None, Gives::Last, true, vec![child]))
    }

    pub(crate) fn path_of(&self, node: &Arc<Node>, position: u32) -> String {
        let shape = self.shape.or(node.place.map(|place| place.shape));
        let place = shape.map(|shape| Place { shape, position });
        let written = place.filter(|place| (position as usize) < place.shape.slots.len());
        written.map_or_else(|| node.path(), |place| node.path_to(&place.label(None)))
    }
}

impl Child<'_> {
    pub(crate) fn position(&self) -> u32 {
        self.position
    }
}

async fn run(
    order: Order,
    own_shape: Option<&'static Shape>,
    gate: Option<Gate>,
    gives: Gives,
    bound: bool,
    children: Vec<Child<'_>>,
) -> Result<Value, Halt> {
    let shape = own_shape.or_else(|| Some(Node::current().place?.shape));
    let shape = shape.expect("a list has a shape, or is inside one that has");
    let mut children = children.into_iter().peekable();
    let mut admitted = None;
    if let Some(gate) = gate {
        let mut group = Box::new(Group::new(order, shape, children.by_ref()));
        group.wait_at(&gate).await?;
        admitted = Some(group);
    }

    // Only now is this the list's own node, if it was gated.
    let node = Node::current();
    if own_shape.is_some() {
        node.open_list(shape, !matches!(order, Order::Parallel { .. }))?;
    }
    let gives = if bound || node.wanted { gives } else { Gives::Nothing };
    if let Some(group) = admitted {
        return group.run(&node, gives).await;
    }

    let mut value = Value::Null;
    while let Some(first) = children.next() {
        let joins = |next: &Child<'_>, first: &Child<'_>| match order {
            Order::Reactive => first.is_region() && next.is_region(),
            Order::Once => false,
            Order::Together { .. } | Order::Parallel { .. } => true,
        };
        let rest: Vec<_> = std::iter::from_fn(|| children.next_if(|n| joins(n, &first))).collect();
        let gives = if children.peek().is_none() { gives } else { Gives::Nothing };
        value = match first {
            Child { position, work: Work::Single(single) } if rest.is_empty() => {
                single.start(&node, Place { shape, position }, gives != Gives::Nothing).await?
            }
            first => {
                let members = std::iter::once(first).chain(rest);
                Box::new(Group::new(order, shape, members)).run(&node, gives).await?
            }
        };
    }
    Ok(if gives == Gives::Nothing { Value::Null } else { value })
}
