//! How the scheduler learns that a condition is worth reading again.

use std::collections::HashSet;
use std::sync::Arc;
use std::task::Waker;

use smithers_db::json;

use super::graph::{self, Kind, Node, NodeId, Source, graph};
use super::lens::LensPath;
use super::{ambient, memo};

/// The signals and memos that some code read.
#[derive(Clone, Default)]
pub(crate) struct Reads(Vec<Source>);

pub(crate) fn track<R>(body: impl FnOnce() -> R) -> (R, Reads) {
    let (result, sources) = ambient::collect_reads(body);
    (result, Reads(sources))
}

impl Reads {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, more: &Reads) {
        self.0.extend(&more.0);
    }

    /// Counts these as read by the code that is being tracked around the caller, if any is.
    pub fn pass_on(&self) {
        for source in &self.0 {
            ambient::note_read(*source);
        }
    }

    /// Counts the values as they are now as the ones that were read.
    pub fn catch_up(&mut self) {
        for source in &mut self.0 {
            memo::refresh(source.id);
            source.version = graph().version(source.id).unwrap_or_default();
        }
    }

    pub fn changed(&self) -> bool {
        graph::any_changed(&self.0)
    }

    /// Each signal that was read, directly or through memos, with its value now: `phase = "test"`.
    pub fn describe(&self) -> Vec<String> {
        let mut pending: Vec<NodeId> = self.0.iter().rev().map(|source| source.id).collect();
        let mut seen = HashSet::new();
        let mut descriptions = Vec::new();
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            let path = match graph().nodes.get(id) {
                Some(Node { kind: Kind::Place(place), .. }) => Arc::clone(&place.path),
                Some(memo) => {
                    pending.extend(memo.sources.iter().rev().map(|source| source.id));
                    continue;
                }
                None => continue,
            };
            let description = describe(path);
            if !descriptions.contains(&description) {
                descriptions.push(description);
            }
        }
        descriptions
    }
}

fn describe(mut path: Arc<LensPath>) -> String {
    // A part whose place in the JSON is unknown is shown by what holds it.
    while let (None, Some((parent, _))) = (&path.json_place, &path.parent) {
        path = Arc::clone(parent);
    }
    let cell =
        graph().cell(path.cell).map(|cell| (cell.persistence.clone(), Arc::clone(&cell.value)));
    let (Some(json_place), Some((Some(persistence), whole))) = (&path.json_place, cell) else {
        return format!("the signal created at {}", path.created);
    };
    let mut name = persistence.name();
    for step in &json_place.path {
        match step {
            json::Segment::Field(field) => name += &format!(".{field}"),
            json::Segment::Index(index) => name += &format!("[{index}]"),
        }
    }
    match path.follow(&*whole).map(|value| (json_place.encode)(value)) {
        Some(Ok(value)) => format!("{name} = {value}"),
        Some(Err(_)) => name,
        None => format!("{name} is absent"),
    }
}

/// A subscription that wakes a future.
pub(crate) struct Watcher(Option<NodeId>);

impl Watcher {
    pub fn new(reads: &Reads, waker: &Waker) -> Self {
        if reads.is_empty() {
            return Self(None);
        }
        let mut graph = graph();
        let id = graph.nodes.insert(Node::new(Kind::Watcher(waker.clone())));
        graph.link(id, reads.0.clone());
        // Another thread wrote between the read and the subscription.
        let missed = graph.nodes[id].stale;
        drop(graph);
        if missed {
            waker.wake_by_ref();
        }
        Self(Some(id))
    }

    /// Whether something that was read has a new value. A memo that fails counts as one.
    pub fn changed(&self) -> bool {
        self.0.is_some_and(|id| ambient::catch(|| graph::is_outdated(id)).unwrap_or(true))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some(id) = self.0 {
            graph::remove(vec![id]);
        }
    }
}
