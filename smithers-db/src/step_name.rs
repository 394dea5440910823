//! Finding the step that a user has named.

use std::collections::HashSet;

use crate::engine::{NodeKind, NodeRow, StepPath};
use crate::{Error, Result, Seq};

/// A node with its id and its path.
type Step = (Seq, String, NodeRow);

/// The id of the first node of what `name` names, and its path.
///
/// `name` is looked for among the paths of nodes, then of phases, and last among `let` variables.
pub fn find_step<'s>(execution: &str, name: &str, steps: &'s [Step]) -> Result<(Seq, &'s str)> {
    let mut found = newest_where(steps, |path, node| {
        node.kind != NodeKind::Root && StepPath::new(path).matches(name)
    });
    if found.is_empty() {
        found = phases_named(name, steps);
    }
    if found.is_empty() {
        found = newest_where(steps, |_, node| binds(node, name));
    }
    match (found.iter().find(|(_, path)| *path == name), &found[..]) {
        (Some(step), _) | (None, [step]) => Ok(*step),
        (None, []) => Err(Error::Refused(no_such_step(execution, name, steps))),
        (None, _) => {
            let paths = listed(found.iter().map(|(_, path)| *path));
            let count = found.len();
            Err(Error::Refused(format!(
                "`{name}` names {count} steps of {execution}; give one of:{paths}"
            )))
        }
    }
}

/// The nodes that `is_wanted`, oldest first. An execution that started from the top again has a
/// path more than once, and then only its newest node counts.
fn newest_where(steps: &[Step], is_wanted: impl Fn(&str, &NodeRow) -> bool) -> Vec<(Seq, &str)> {
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for (id, path, node) in steps.iter().rev() {
        if is_wanted(path, node) && seen.insert(path) {
            found.push((*id, path.as_str()));
        }
    }
    found.reverse();
    found
}

/// Whether a `let` binds the node's value to `variable`.
fn binds(node: &NodeRow, variable: &str) -> bool {
    node.variables.as_ref().is_some_and(|all| all.split(' ').any(|bound| bound == variable))
}

/// The phases below the newest root that `name` names, each with the id of its first child.
///
/// A phase has no row. The labels of its children begin with its own instead.
fn phases_named<'s>(name: &str, steps: &'s [Step]) -> Vec<(Seq, &'s str)> {
    let newest_root = steps.iter().rposition(|(_, _, node)| node.kind == NodeKind::Root);
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for (id, path, node) in &steps[newest_root.unwrap_or(0)..] {
        let label_start = path.len().saturating_sub(node.label.len());
        let mut phases: Vec<_> = StepPath::new(&node.label).segments().collect();
        phases.pop();
        for phase in phases {
            let phase_path = &path[..label_start + phase.path.as_str().len()];
            if StepPath::new(phase_path).matches(name) && seen.insert(phase_path) {
                found.push((*id, phase_path));
            }
        }
    }
    found
}

/// Says that `name` names no step, and lists those that there are.
pub fn no_such_step(execution: &str, name: &str, steps: &[Step]) -> String {
    let steps = steps.iter().rev().filter(|(_, _, node)| node.kind == NodeKind::Step);
    match listed(steps.map(|(_, path, _)| &**path)) {
        none if none.is_empty() => format!("{execution} has started no step, so none is `{name}`"),
        paths => format!("{execution} has started no step `{name}`; it has, newest first:{paths}"),
    }
}

/// The first few of `names`, each on a line of its own.
pub fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut list = String::new();
    for name in names.by_ref().take(20) {
        list.push_str(&format!("\n  {name}"));
    }
    let more = names.count();
    if more > 0 {
        list.push_str(&format!("\n  … and {more} more"));
    }
    list
}
