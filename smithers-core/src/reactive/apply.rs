//! Applying one edit to a signal, and finding the parts of it whose readers must hear of that.

use std::sync::Arc;

use anyhow::bail;

use super::graph::{Graph, Kind, NodeId, Place, Stale};
use super::lens::{Change, Data, Edit, Segment};

/// Applies `edit` and marks its readers as stale. It gives the edit that undoes it, or `None` if
/// nothing changed.
pub(super) fn apply_edit(
    graph: &mut Graph,
    edit: &Edit,
    stale: &mut Stale,
) -> anyhow::Result<Option<Edit>> {
    let path = &edit.path;
    let Some(applied) = graph.cell(path.cell).and_then(|cell| edit.apply(&mut cell.value)) else {
        bail!(
            "a write to the store created at {} names an item or entry that is not there",
            path.created
        );
    };

    let mut parts = Vec::new();
    if let (Change::Replace(old), Change::Replace(new)) = (&applied.undo, &edit.change) {
        if old.same(&**new) {
            return Ok(None);
        }
        collect_changed_parts(graph, path.id, Some((&**old, &**new)), &mut parts);
    } else if let Some(collection) = place(graph, path.id) {
        // A member was added or removed, which also changes the length or the keys.
        for segment in applied.member.into_iter().chain([Segment::Shape]) {
            if let Some(&part) = collection.parts.get(&segment) {
                parts.push(part);
                collect_changed_parts(graph, part, None, &mut parts);
            }
        }
    }
    for id in path.lineage().chain(parts) {
        graph.mark_changed(id, stale);
    }
    Ok(Some(Edit { path: Arc::clone(path), change: applied.undo }))
}

fn place(graph: &Graph, id: NodeId) -> Option<&Place> {
    match &graph.nodes.get(id)?.kind {
        Kind::Place(place) => Some(place),
        _ => None,
    }
}

/// Collects the parts of `id`, at any depth, that differ between its old and its new value.
/// `values` is `None` if it has just appeared or disappeared, and then all of them count.
fn collect_changed_parts(
    graph: &Graph,
    id: NodeId,
    values: Option<(&dyn Data, &dyn Data)>,
    changed: &mut Vec<NodeId>,
) {
    let Some(whole) = place(graph, id) else { return };
    for &part_id in whole.parts.values() {
        let Some(part) = place(graph, part_id) else { continue };
        let Some((_, lens)) = &part.path.parent else { continue };
        let mut part_values = None;
        if let Some((old, new)) = values {
            match ((lens.get)(old), (lens.get)(new)) {
                (None, None) => continue,
                (Some(old), Some(new)) if (lens.same)(old, new) => continue,
                (Some(old), Some(new)) => part_values = Some((old, new)),
                (Some(_), None) | (None, Some(_)) => {}
            }
        }
        changed.push(part_id);
        collect_changed_parts(graph, part_id, part_values, changed);
    }
}
