//! The items of a `for` as last read, and how far the search for work among them has come.

use std::collections::{BTreeMap, BTreeSet};
use std::task::{Context, Poll};

use serde_json::Value;
use smithers_db::Seq;

use super::items::ItemClient;
use crate::failure::Halt;
use crate::reactive::{Reads, Watcher};
use crate::schedule::flow::NodeFuture;
use crate::schedule::future_set::WakeQueue;
use crate::schedule::list::{List, ListMode};
use crate::schedule::member::Reader;
use crate::schedule::probe::RegionProbe;

pub(super) struct Listing<'a> {
    pub client: ItemClient<'a>,
    /// The moment whose state the iterable was evaluated against.
    pub cursor: Seq,
    pub reads: Reads,
    watcher: Option<Watcher>,
    /// The first item that has not been looked at.
    next: usize,
    /// Items of only regions, which wait at their probes until one of those has work.
    waiting: BTreeMap<usize, (RegionProbe, NodeFuture<'a>)>,
    /// Those of them that had work when last asked, or have been woken since.
    ready: BTreeSet<usize>,
    wakes: WakeQueue,
}

impl<'a> Listing<'a> {
    pub fn new(client: ItemClient<'a>, cursor: Seq, reads: Reads, reader: &Reader) -> Self {
        Self {
            client,
            cursor,
            watcher: reader.reacts().then(|| Watcher::new(&reads, &reader.waker)),
            reads,
            next: 0,
            waiting: BTreeMap::new(),
            ready: BTreeSet::new(),
            wakes: WakeQueue::default(),
        }
    }

    /// Whether a signal that the iterable read has changed.
    pub fn is_outdated(&self) -> bool {
        self.watcher.as_ref().is_some_and(Watcher::changed)
    }

    /// Moves on to the next item whose key `is_new`, and says whether there is one.
    pub fn seek(&mut self, is_new: impl Fn(&str) -> bool) -> bool {
        while let Some(key) = self.client.keys.get(self.next) {
            if is_new(key) {
                return true;
            }
            self.next += 1;
        }
        false
    }

    /// For items of only regions: says whether one whose key `is_new` has work.
    pub fn probe_for_work(
        &mut self,
        is_new: impl Fn(&str) -> bool,
        mode: ListMode,
        reader: &Reader,
    ) -> Result<bool, Halt> {
        self.wakes.register(&reader.waker);
        // A snapshot reads every item before any of them runs.
        let may_stop_early = !reader.mode.is_snapshot();
        loop {
            if may_stop_early && self.any_waiting_has_work()? {
                return Ok(true);
            }
            if !self.seek(&is_new) {
                return self.any_waiting_has_work();
            }
            let index = self.next;
            let probe = RegionProbe::default();
            let item = self.client.item(index, List::probed(mode, probe.clone()));
            self.waiting.insert(index, (probe, item));
            if self.has_work(index)? {
                self.ready.insert(index);
            }
            self.next += 1;
        }
    }

    /// Drops from `ready` those that have no work, up to the first that has.
    fn any_waiting_has_work(&mut self) -> Result<bool, Halt> {
        self.ready.extend(self.wakes.take());
        while let Some(&index) = self.ready.first() {
            if self.has_work(index)? {
                return Ok(true);
            }
            self.ready.remove(&index);
        }
        Ok(false)
    }

    fn has_work(&mut self, index: usize) -> Result<bool, Halt> {
        let Some((probe, item)) = self.waiting.get_mut(&index) else { return Ok(false) };
        match item.as_mut().poll(&mut Context::from_waker(&self.wakes.waker(index))) {
            Poll::Ready(result) => result.map(|_| false),
            Poll::Pending => Ok(probe.state().found.is_some()),
        }
    }

    /// The index and the body of the item that the last search found.
    pub fn take_found(&mut self) -> Option<(usize, NodeFuture<'a>)> {
        let Some(index) = self.ready.pop_first() else {
            return Some((self.next, self.client.item(self.next, List::ordinary())));
        };
        let (probe, body) = self.waiting.remove(&index)?;
        probe.state().is_open = true;
        Some((index, body))
    }

    /// The value of an item that is still waiting at its probe.
    pub fn idle_value(&self, index: usize) -> Option<Value> {
        let (probe, _) = self.waiting.get(&index)?;
        Some(probe.state().idle_value.clone())
    }
}
