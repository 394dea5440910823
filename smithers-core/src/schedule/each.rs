//! `for`: the region that runs each key once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::ready;
use serde_json::Value;
use smithers_db::{NodeKind, Seq};

use super::each_resume::PastListings;
use super::group::Reader;
use super::pass::Lender;
use super::repeats::{self, Repeats};
use super::running::Woken;
use super::{Gate, List, Node, Opening, Order, Pass, read};
use crate::durable::Record;
use crate::reactive::{Reads, Watcher};
use crate::{Halt, Running, facts};

pub(super) struct Items<'a> {
    /// A hash of the iterable's source. The region's row holds it, to tell an edit of that.
    pub iterable: u64,
    /// Whether an item counts as unstarted until one of its regions has work.
    pub only_regions: bool,
    pub read: Box<dyn Fn(Pass) -> Running<'a> + Send + 'a>,
}

pub(super) struct Each<'a> {
    items: Items<'a>,
    /// Opened with the first item.
    node: Option<Arc<Node>>,
    listing: Option<Listing<'a>>,
    /// Each started key, with how many started before it.
    started: HashMap<Arc<str>, usize>,
    values: Vec<Value>,
    repeats: Repeats,
    given_up: bool,
}

/// The keys as last read, and how far the search for work has come.
struct Listing<'a> {
    lender: Lender<'a>,
    cursor: Seq,
    reads: Reads,
    watcher: Option<Watcher>,
    /// The first item that has not been looked at.
    next: usize,
    /// Items of only regions, waiting at their gates.
    parked: BTreeMap<usize, (Gate, Running<'a>)>,
    /// Those of them that had work when last asked, or have been woken since.
    promising: BTreeSet<usize>,
    woken: Woken,
}

impl<'a> Items<'a> {
    pub fn list(&self, node: &Node, past: Option<Seq>) -> Result<(Lender<'a>, Reads), Halt> {
        let (lender, reads) = read(past, || Lender::new(&self.read, node.session.is_resumable));
        Ok((lender?, reads))
    }

    /// Regions that are read together pass that on to the items that are made of regions.
    fn order(&self, outer: Order) -> Order {
        match outer {
            Order::Together { .. } if self.only_regions => outer,
            _ => Order::Reactive,
        }
    }
}

impl<'a> Each<'a> {
    pub fn new(items: Items<'a>) -> Self {
        Self {
            items,
            node: None,
            listing: None,
            started: HashMap::new(),
            values: Vec::new(),
            repeats: Repeats::default(),
            given_up: false,
        }
    }

    pub fn give_up(&mut self) {
        (self.listing, self.given_up) = (None, true);
    }

    fn read(&mut self, parent: &Node, reader: &Reader) -> Result<Listing<'a>, Halt> {
        // A region that is read once gives a resume the keys that it had then.
        let first_read = self.node.as_ref().filter(|_| !reader.reacts()).map(|node| node.cursor);
        let past = first_read.or(reader.past());
        let cursor = past.unwrap_or_else(|| parent.session.now());
        let (mut lender, reads) = self.items.list(parent, past)?;
        self.make_distinct(&mut lender)?;
        if let Some(node) = &self.node {
            node.state().watched = reads.clone();
            save_repeats(node, &self.repeats);
        }
        let watcher = reader.reacts().then(|| Watcher::new(&reads, &reader.waker));
        let (next, parked, promising, woken) = Default::default();
        Ok(Listing { lender, cursor, reads, watcher, next, parked, promising, woken })
    }

    /// Numbers the items that are their own key and occur twice. An explicit key must be unique.
    fn make_distinct(&mut self, lender: &mut Lender<'a>) -> Result<(), Halt> {
        let mut seen = HashSet::with_capacity(lender.keys.len());
        let repeated = lender.keys.iter().find(|key| !seen.insert(&***key));
        if let Some(key) = repeated.filter(|_| !lender.has_own_keys()) {
            return Err(Halt::fail(format!(
                "two items have the key `{key}`; remove one, or give `key` something that tells \
                 them apart"
            )));
        }
        if repeated.is_some() || !self.repeats.is_empty() {
            self.repeats.number(&mut lender.keys);
        }
        Ok(())
    }

    pub fn has_work(&mut self, parent: &Node, reader: &Reader) -> Result<bool, Halt> {
        self.listing.take_if(|listing| listing.watcher.as_ref().is_some_and(Watcher::changed));
        if self.listing.is_none() && !self.given_up {
            self.listing = Some(self.read(parent, reader)?);
        }
        let Some(listing) = &mut self.listing else { return Ok(false) };
        let is_new =
            |listing: &Listing<'_>| !self.started.contains_key(&listing.lender.keys[listing.next]);
        let gated = self.items.only_regions && reader.order != Order::Once;
        let together = matches!(reader.order, Order::Together { .. });
        listing.woken.register(&reader.waker);
        loop {
            let all_seen = listing.next == listing.lender.keys.len();
            if gated && (all_seen || !together) && listing.any_parked_has_work()? {
                return Ok(true);
            }
            if all_seen {
                return Ok(false);
            }
            if is_new(listing) {
                if !gated {
                    return Ok(true);
                }
                listing.park(self.items.order(reader.order))?;
            }
            listing.next += 1;
        }
    }

    /// Starts the item that [`has_work`](Self::has_work) found.
    pub fn start(
        &mut self,
        parent: &Arc<Node>,
        opening: impl FnOnce() -> Opening,
    ) -> Option<(usize, Running<'a>)> {
        let listing = self.listing.as_mut()?;
        let (index, body) = match listing.promising.pop_first() {
            Some(index) => {
                let (gate, body) = listing.parked.remove(&index)?;
                gate.signs().open = true;
                (index, body)
            }
            None => (listing.next, listing.lender.item(listing.next, List::ordinary())),
        };
        let cursor = Some(listing.cursor);
        let node = self.node.get_or_insert_with(|| {
            let detail = Some(self.items.iterable.to_string().into());
            let node = parent.open_child(Opening { cursor, detail, ..opening() });
            node.state().watched = listing.reads.clone();
            save_repeats(&node, &self.repeats);
            node
        });
        let key = Arc::clone(&listing.lender.keys[index]);
        let fingerprint = listing.lender.fingerprint(index);
        let item =
            node.open_child(Opening { cursor, fingerprint, ..item_opening(node, &key, None) });
        Some((self.count_started(key), item.drive(body)))
    }

    fn count_started(&mut self, key: Arc<str>) -> usize {
        let number = self.started.len();
        self.started.insert(key, number);
        number
    }

    /// Takes up the items that an earlier process started. Each open one is read again from the
    /// state that it was first read from, where its key is sure to be.
    pub fn resume(
        &mut self,
        parent: &Arc<Node>,
        opening: Opening,
        reader: &Reader,
    ) -> Result<Vec<(usize, Running<'a>)>, Halt> {
        let is_edited = opening.record.as_ref().is_some_and(|record| match &record.row.detail {
            Some(iterable) => **iterable != self.items.iterable.to_string(),
            // Format 1 did not store it.
            None => record.edited_from.is_some(),
        });
        let node = Arc::clone(self.node.insert(parent.open_child(opening)));
        // An iterable that was edited is no queue that has moved on, so it is numbered afresh.
        if !is_edited {
            self.repeats = node.recall(facts::REPEATS)?.unwrap_or_default();
        }
        let mut records = node.take_records(|row| row.kind == NodeKind::Item);
        let mut listings = PastListings::new(&self.items, &node, is_edited, &records);
        for record in &mut records {
            listings.check_value(record)?;
        }

        let mut items = Vec::new();
        for record in records {
            let key = record.row.detail.clone().unwrap_or_default();
            let item: Running<'a> = match record.result(&node, node.wanted) {
                Some(result) => Box::pin(ready(result)),
                None => {
                    let list = List::new(self.items.order(reader.order));
                    let Some(body) = listings.mount(&record, list)? else {
                        record.discard(&node.session);
                        continue;
                    };
                    node.open_child(item_opening(&node, &key, Some(record))).drive(body)
                }
            };
            items.push((key, item));
        }
        Ok(items.into_iter().map(|(key, item)| (self.count_started(key), item)).collect())
    }

    pub fn set_value(&mut self, number: usize, value: Value) {
        if self.values.len() <= number {
            self.values.resize(number + 1, Value::Null);
        }
        self.values[number] = value;
    }

    /// Ends the region and gives its value, as `Err` if it never started.
    pub fn finish(mut self: Box<Self>, wanted: bool, halt: Option<&Halt>) -> Result<Value, Value> {
        let value = if wanted && halt.is_none() { self.values_in_order() } else { Value::Null };
        match self.node {
            Some(node) => Ok(node.end(halt.cloned().map_or(Ok(value), Err)).unwrap_or_default()),
            None => Err(value),
        }
    }

    /// In the order of the last read, after those whose keys had left by then.
    fn values_in_order(&mut self) -> Value {
        let mut values: Vec<_> = self.values.drain(..).map(Some).collect();
        let mut listed = Vec::new();
        if let Some(listing) = &self.listing {
            for (index, key) in listing.lender.keys.iter().enumerate() {
                listed.extend(match self.started.get(key) {
                    Some(&number) => values.get_mut(number).and_then(Option::take),
                    None => {
                        listing.parked.get(&index).map(|(gate, _)| gate.signs().idle_value.clone())
                    }
                });
            }
        }
        values.into_iter().flatten().chain(listed).collect()
    }
}

fn item_opening(region: &Node, key: &Arc<str>, record: Option<Record>) -> Opening {
    let label = match repeats::split(key) {
        (own, Some(number)) => format!("[{own}]~{number}"),
        (own, None) => ["[", own, "]"].concat(),
    };
    let fingerprint = record.as_ref().map_or(0, |record| record.row.shape);
    let opening = Opening::new(NodeKind::Item, label, record);
    Opening { detail: Some(Arc::clone(key)), wanted: region.wanted, fingerprint, ..opening }
}

fn save_repeats(region: &Node, repeats: &Repeats) {
    if !repeats.is_empty() {
        region.remember(facts::REPEATS, repeats);
    }
}

impl Listing<'_> {
    /// Has the next item read its regions, and leaves it at its gate.
    fn park(&mut self, order: Order) -> Result<(), Halt> {
        let (index, gate) = (self.next, Gate::default());
        let item = self.lender.item(index, List::gated(order, gate.clone()));
        self.parked.insert(index, (gate, item));
        if self.ask(index)? {
            self.promising.insert(index);
        }
        Ok(())
    }

    fn ask(&mut self, index: usize) -> Result<bool, Halt> {
        let Some((gate, item)) = self.parked.get_mut(&index) else { return Ok(false) };
        match item.as_mut().poll(&mut Context::from_waker(&self.woken.waker(index))) {
            Poll::Ready(result) => result.map(|_| false),
            Poll::Pending => Ok(gate.signs().found.is_some()),
        }
    }

    /// If so, it is the first of those that are promising.
    fn any_parked_has_work(&mut self) -> Result<bool, Halt> {
        self.promising.extend(self.woken.take());
        while let Some(&index) = self.promising.first() {
            if self.ask(index)? {
                return Ok(true);
            }
            self.promising.remove(&index);
        }
        Ok(false)
    }
}
