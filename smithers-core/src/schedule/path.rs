//! How nodes are named: to people, and in the keys of persisted signals.

use std::sync::Arc;

use smithers_db::NodeKind;

use super::Node;
use crate::{Halt, facts};

/// Whether `query` names the step at `path`: by its whole path, the end of it, or its `name`.
pub fn names_step(query: &str, path: &str) -> bool {
    let unrepeated = path.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('~');
    path.strip_suffix(query).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        || unrepeated.unwrap_or(path).ends_with(&format!("({query})"))
}

fn join<'n>(nodes: impl Iterator<Item = &'n Arc<Node>>) -> String {
    let labels = nodes.map(|node| Arc::clone(&node.state().label));
    let mut labels: Vec<_> = labels.filter(|label| !label.is_empty()).collect();
    labels.reverse();
    labels.join("/")
}

impl Node {
    /// Such as `Ralph/#2/if/Claude(review)`.
    pub fn path(self: &Arc<Self>) -> String {
        join(self.lineage())
    }

    /// The path of a child with this label.
    pub fn path_to(self: &Arc<Self>, label: &str) -> String {
        let path = self.path();
        if path.is_empty() { label.to_owned() } else { format!("{path}/{label}") }
    }

    /// The path without phases, which may be renamed freely.
    pub fn identity(self: &Arc<Self>) -> String {
        join(self.lineage().filter(|node| !node.transparent))
    }

    /// The [`identity`](Self::identity) that the node has in every iteration of the loops around it.
    pub fn identity_across_iterations(self: &Arc<Self>) -> String {
        join(self.lineage().filter(|node| !node.transparent && node.kind() != NodeKind::Iteration))
    }

    /// The journal has no rows for phases, so their children's labels carry them.
    pub(super) fn label_with_phases(self: &Arc<Self>) -> Arc<str> {
        let phases = self.lineage().skip(1).take_while(|node| node.transparent).count();
        match phases {
            0 => Arc::clone(&self.state().label),
            _ => join(self.lineage().take(phases + 1)).into(),
        }
    }

    /// The nearest place in the source, as `file:line`.
    pub fn location(self: &Arc<Self>) -> Option<String> {
        let written = self.lineage().filter(|node| !node.transparent).find_map(|node| node.place);
        written.map(|place| place.location())
    }

    /// What goes before the names of the persisted signals created here. Empty if they are bare.
    pub fn key_prefix(self: &Arc<Self>) -> Result<String, Halt> {
        let mut segments = Vec::new();
        // The topmost segment's node, if it is a component that is mounted once and runs alone.
        let mut top = None;
        for node in self.lineage().filter(|node| !node.transparent) {
            let state = node.state();
            let tag = node.place.map_or("", |place| place.slot().tag);
            let is_component = state.scopes_keys || state.name.is_some() || state.mounting;
            if state.kind == NodeKind::Item {
                segments.push(state.label.to_string());
                top = None;
            } else if state.kind == NodeKind::Iteration {
                top = None;
            } else if is_component {
                segments.push(match &state.name {
                    Some(name) => format!("{tag}({name})"),
                    None => tag.to_owned(),
                });
                top = Some(node.id);
            }
            // Which of its children came first would be a matter of timing.
            top = top.filter(|_| tag != "Parallel");
        }
        if let (Some(top), Some(root)) = (top, self.lineage().last()) {
            let outermost = root.recall(facts::OUTERMOST)?.unwrap_or_else(|| {
                root.remember(facts::OUTERMOST, &top);
                top
            });
            if outermost == top {
                segments.pop();
            }
        }
        Ok(segments.iter().rev().flat_map(|segment| [segment, "/"]).collect())
    }
}
