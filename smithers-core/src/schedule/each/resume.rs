//! Finding the items that an earlier process started, in a `for` that is evaluated again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use smithers_db::Seq;

use super::Items;
use super::fingerprint::items_differ;
use super::items::ItemClient;
use super::repeats::split_repeat;
use crate::failure::Halt;
use crate::journal::Record;
use crate::remedy::Remedy;
use crate::schedule::flow::NodeFuture;
use crate::schedule::list::List;
use crate::schedule::node::Node;

/// The iterable, evaluated against the state of each moment that a started item was read at.
pub(super) struct PastListings<'r, 'a> {
    items: &'r Items<'a>,
    region: &'r Arc<Node>,
    /// Whether the source of the iterable has changed.
    is_edited: bool,
    started: HashSet<Arc<str>>,
    /// `None` where the iterable can no longer be evaluated.
    listings: HashMap<Seq, Option<PastListing<'a>>>,
}

struct PastListing<'a> {
    client: ItemClient<'a>,
    /// Where each key occurs, and has not been given a body yet.
    indices: HashMap<Arc<str>, Vec<usize>>,
    reads_signals: bool,
}

impl<'r, 'a> PastListings<'r, 'a> {
    pub fn new(
        items: &'r Items<'a>,
        region: &'r Arc<Node>,
        is_edited: bool,
        started: &[Record],
    ) -> Self {
        let started = started.iter().filter_map(|item| item.row.detail.clone()).collect();
        Self { items, region, is_edited, started, listings: HashMap::new() }
    }

    fn at(&mut self, cursor: Seq) -> Option<&mut PastListing<'a>> {
        let evaluate = || {
            let (client, reads) = self.items.evaluate(self.region, Some(cursor)).ok()?;
            let reads_signals = !reads.is_empty();
            self.region.set_region_reads(reads);
            let mut indices = HashMap::<_, Vec<_>>::new();
            for (index, key) in client.keys.iter().enumerate() {
                indices.entry(Arc::clone(key)).or_default().push(index);
            }
            Some(PastListing { client, indices, reads_signals })
        };
        self.listings.entry(cursor).or_insert_with(evaluate).as_mut()
    }

    /// Refuses the resume if the item's key now names another value, which would get its results.
    /// If the user accepts that, the item's row takes on the new value's fingerprint.
    pub fn follow_value(&mut self, item: &mut Record) -> Result<(), Halt> {
        let row = &mut item.row;
        // An item's row holds its fingerprint as its shape, and its key as its detail.
        let old = row.shape;
        let key = row.detail.clone().unwrap_or_default();
        if old == 0 {
            return Ok(());
        }
        // The state that a finished item was read from is not loaded. So it is compared only if it
        // was listed when the region opened, or the iterable reads no signal.
        let cursor = if row.end.is_none() { row.cursor } else { self.region.cursor };
        let Some(listing) = self.at(cursor) else { return Ok(()) };
        if listing.reads_signals && cursor != row.cursor {
            return Ok(());
        }
        let Some(&[index, ..]) = listing.indices.get(&key).map(Vec::as_slice) else {
            return Ok(());
        };
        let new = listing.client.fingerprint(index);
        if !items_differ(old, new) {
            return Ok(());
        }

        let session = self.region.session();
        if self.region.run.settings.accept_changes {
            row.shape = new;
            session.save_row(row.clone());
            return Ok(());
        }
        let path = self.region.path_to(&row.label);
        let location = self.region.location().unwrap_or_default();
        let from = session.advise(Remedy::From(&path));
        let accept = session.advise(Remedy::AcceptChanges);
        Err(session.refuse(&format!(
            "the key `{key}` of the `for` at {location} now names another value than the one that \
             `{path}` started with. Put the item back as it was, go on from before it with \
             {from}, use {accept} if it is still the same item"
        )))
    }

    /// The body of an open item, or `None` if an edit has taken it out before it had any result.
    pub fn body_of(&mut self, item: &Record, list: List) -> Result<Option<NodeFuture<'a>>, Halt> {
        let row = &item.row;
        let (key, _) = split_repeat(row.detail.as_deref().unwrap_or_default());
        // Resume rule `past state`: the item is the one that the iterable gave then.
        if let Some(listing) = self.at(row.cursor)
            && let Some(index) = listing.indices.get_mut(key).and_then(Vec::pop)
        {
            return Ok(Some(listing.client.item(index, list)));
        }

        self.body_of_missing(item, key, list)
    }

    /// For an item that the iterable no longer gives, because it was edited or reads more than signals.
    ///
    /// One that is its own key is made again from that, unless the user has edited it out. Any other
    /// refuses the resume.
    fn body_of_missing(
        &self,
        item: &Record,
        key: &str,
        list: List,
    ) -> Result<Option<NodeFuture<'a>>, Halt> {
        let row = &item.row;
        let region = self.region;
        let path = region.path_to(&row.label);
        let location = region.location().unwrap_or_default();
        let mut problem = format!("the `for` at {location} no longer has the started item `{key}`");
        let Some(Some(listing)) = self.listings.get(&row.cursor) else {
            return Err(region.refuse_edit(&problem, &path));
        };
        if self.is_edited {
            if item.has_results() {
                return Err(region.refuse_edit(&problem, &path));
            }
            let text = format!("`{path}` is no longer in its edited `for`, so it does not go on");
            region.notice(text, true);
            return Ok(None);
        }

        let is_renumbered =
            |other: &&Arc<str>| differ_only_in_number(key, other) && !self.started.contains(*other);
        if key.contains(',')
            && let Some(other) = listing.client.keys.iter().find(is_renumbered)
        {
            problem += &format!(", and `{other}` looks like the same one under another number");
        } else if let Some(index) = listing.client.rebuild(key) {
            region.notice(
                format!("`{path}` has left its `for`, and goes on as it had started"),
                true,
            );
            return Ok(Some(listing.client.item(index, list)));
        }
        Err(region.refuse_edit(&problem, &path))
    }
}

/// Whether two keys are what `enumerate` gives for one item, before and after its list has shifted.
fn differ_only_in_number(key: &str, other: &str) -> bool {
    fn after_number(key: &str) -> Option<&str> {
        let (number, rest) = key.split_once(',')?;
        number.parse::<usize>().is_ok().then_some(rest)
    }
    after_number(key).is_some_and(|rest| after_number(other) == Some(rest))
}
