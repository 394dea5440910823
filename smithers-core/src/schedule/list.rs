//! Running the children of one list.

use std::sync::Arc;

use serde_json::Value;
use smithers_db::Seq;

use super::child::{Child, Work};
use super::flow::NodeFuture;
use super::group::Group;
use super::node::Node;
use super::probe::RegionProbe;
use super::shape::{Place, Shape};
use crate::failure::Halt;

/// How a list runs its children.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ListMode {
    /// One after another. Regions written next to each other stay subscribed while one works.
    Live,
    /// For a `<Sequence>`: one after another, and each region is read once.
    Sequential,
    /// For a `<Ralph>` of only regions: all are read once, at the start. A resume reads them against the state at `past`.
    Snapshot { past: Option<Seq> },
    /// For a `<Parallel>`: up to `limit` at once. Regions stay subscribed until all have ended.
    Parallel { limit: usize, keep_going: bool },
}

impl ListMode {
    pub fn is_snapshot(self) -> bool {
        matches!(self, Self::Snapshot { .. })
    }

    /// Whether `next` is scheduled in one group with `first`, which is written before it.
    fn groups(self, first: &Child<'_>, next: &Child<'_>) -> bool {
        match self {
            Self::Live => first.is_region() && next.is_region(),
            Self::Sequential => false,
            Self::Snapshot { .. } | Self::Parallel { .. } => true,
        }
    }
}

/// Which of its children's values a list gives.
#[derive(Clone, Copy, PartialEq)]
pub enum ListOutput {
    Nothing,
    Last,
    All,
}

/// A list that is about to run, as the current node's children.
#[derive(Clone)]
pub struct List {
    mode: ListMode,
    /// `None` inside a transparent element, whose children belong to the list around it.
    shape: Option<&'static Shape>,
    /// Set if the list may not start until it has work and is let through.
    probe: Option<RegionProbe>,
}

impl List {
    pub(crate) fn new(mode: ListMode) -> Self {
        Self { mode, shape: None, probe: None }
    }

    pub(crate) fn probed(mode: ListMode, probe: RegionProbe) -> Self {
        Self { mode, shape: None, probe: Some(probe) }
    }

    pub fn ordinary() -> Self {
        Self::new(ListMode::Live)
    }

    #[must_use]
    pub fn of(self, shape: &'static Shape) -> Self {
        Self { shape: Some(shape), ..self }
    }

    /// Runs some of the children. A list with `let`s is run in several parts.
    pub fn run<'a>(&self, output: ListOutput, children: Vec<Child<'a>>) -> NodeFuture<'a> {
        Box::pin(self.clone().run_part(output, false, children))
    }

    /// Runs the child that a `let` binds.
    pub(crate) fn bind<'a>(&self, child: Child<'a>) -> NodeFuture<'a> {
        let list = Self { mode: self.mode, shape: self.shape, probe: None };
        Box::pin(list.run_part(ListOutput::Last, true, vec![child]))
    }

    /// The path of the child at `position`, when the list runs in `node`.
    pub(crate) fn path_of(&self, node: &Arc<Node>, position: u32) -> String {
        match self.shape_in(node) {
            Some(shape) if (position as usize) < shape.slots.len() => {
                node.path_to(&Place { shape, position }.label(None))
            }
            _ => node.path(),
        }
    }

    fn shape_in(&self, node: &Node) -> Option<&'static Shape> {
        self.shape.or(node.place.map(|place| place.shape))
    }

    async fn run_part(
        self,
        output: ListOutput,
        is_bound: bool,
        children: Vec<Child<'_>>,
    ) -> Result<Value, Halt> {
        let mode = self.mode;
        let shape =
            self.shape_in(&Node::current()).expect("a list has a shape, or is inside one that has");
        let mut children = children.into_iter().peekable();
        let mut probed_group = None;
        if let Some(probe) = &self.probe {
            let mut group = Box::new(Group::new(mode, shape, children.by_ref()));
            group.wait_at(probe).await?;
            probed_group = Some(group);
        }

        // A list that was probed gets its own node only when it is let through.
        let node = Node::current();
        if self.shape.is_some() {
            node.open_list(shape, !matches!(mode, ListMode::Parallel { .. }))?;
        }
        let output = if is_bound || node.is_value_used { output } else { ListOutput::Nothing };
        if let Some(group) = probed_group {
            return group.run(&node, output).await;
        }

        let mut value = Value::Null;
        while let Some(first) = children.next() {
            let mut rest = Vec::new();
            while let Some(next) = children.next_if(|next| mode.groups(&first, next)) {
                rest.push(next);
            }
            let output = if children.peek().is_none() { output } else { ListOutput::Nothing };
            value = match first {
                Child { position, work: Work::Single(single) } if rest.is_empty() => {
                    let is_value_used = output != ListOutput::Nothing;
                    single.start(&node, Place { shape, position }, is_value_used).await?
                }
                first => {
                    let members = std::iter::once(first).chain(rest);
                    Box::new(Group::new(mode, shape, members)).run(&node, output).await?
                }
            };
        }
        Ok(if output == ListOutput::Nothing { Value::Null } else { value })
    }
}
