//! How the scheduler learns that a condition is worth reading again.

use std::task::Waker;

use super::graph::{self, Kind, Node, NodeId, Source, graph};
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
