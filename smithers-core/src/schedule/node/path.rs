//! How nodes are named: to people, and in the keys of persisted signals.

use std::sync::Arc;

use smithers_db::engine::{Label, LabelKind, NodeKind, StepPath};

use super::Node;
use crate::failure::Halt;
use crate::journal::facts;
use crate::schedule::shape::Place;

/// The path that is made of these nodes, which come innermost first.
fn path_of<'n>(nodes: impl Iterator<Item = &'n Arc<Node>>) -> String {
    let labels: Vec<_> = nodes.map(|node| Arc::clone(&node.state.lock().label)).collect();
    StepPath::from_labels(labels.iter().rev())
}

impl Node {
    /// Such as `Ralph/#2/if/Claude(review)`.
    pub fn path(self: &Arc<Self>) -> String {
        path_of(self.lineage())
    }

    /// The path of a child with this label.
    pub fn path_to(self: &Arc<Self>, label: &str) -> String {
        StepPath::new(&self.path()).join(label)
    }

    /// The path without phases, which may be renamed freely.
    pub fn identity(self: &Arc<Self>) -> String {
        path_of(self.lineage().filter(|node| !node.is_transparent))
    }

    /// The [`identity`](Self::identity) that the node has in every iteration of the loops around it.
    pub fn identity_across_iterations(self: &Arc<Self>) -> String {
        let counts = |node: &&Arc<Node>| !node.is_transparent && node.kind() != NodeKind::Iteration;
        path_of(self.lineage().filter(counts))
    }

    /// The journal has no rows for phases, so their children's labels carry them.
    pub(super) fn label_with_phases(self: &Arc<Self>) -> Arc<str> {
        let phases = self.lineage().skip(1).take_while(|node| node.is_transparent).count();
        match phases {
            0 => Arc::clone(&self.state.lock().label),
            _ => path_of(self.lineage().take(phases + 1)).into(),
        }
    }

    /// The nearest place in the source, as `file:line`.
    pub fn location(self: &Arc<Self>) -> Option<String> {
        let place = self.lineage().filter(|node| !node.is_transparent).find_map(|node| node.place);
        place.map(Place::location)
    }

    /// What goes before the names of the persisted signals created here: the components and the
    /// `for` items above, but for the outermost component, whose keys are bare.
    pub fn key_prefix(self: &Arc<Self>) -> Result<String, Halt> {
        let mut segments = Vec::new();
        // The topmost segment's node, if it is a component that is mounted once and runs alone.
        let mut top = None;
        for node in self.lineage().filter(|node| !node.is_transparent) {
            let state = node.state.lock();
            let component = &state.component;
            let tag = node.place.map_or("", |place| place.slot().tag);
            if state.kind == NodeKind::Item {
                segments.push(state.label.to_string());
                top = None;
            } else if state.kind == NodeKind::Iteration {
                top = None;
            } else if component.scopes_keys || component.name.is_some() || component.is_mounting {
                let name = component.name.as_deref();
                segments.push(Label::new(LabelKind::Element { tag, name }).to_string());
                top = Some(node.id);
            }
            // Which of its children came first would be a matter of timing.
            if tag == "Parallel" {
                top = None;
            }
        }
        if let Some(top) = top {
            let outermost = self.root().recall(facts::OUTERMOST)?.unwrap_or(top);
            self.root().remember(facts::OUTERMOST, &outermost);
            if outermost == top {
                segments.pop();
            }
        }
        Ok(segments.iter().rev().flat_map(|segment| [segment, "/"]).collect())
    }
}
