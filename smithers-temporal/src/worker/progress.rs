//! Gathering a step's events into pages.
//!
//! Temporal keeps only an activity's last heartbeat, so each repeats the open page, and a full page moves to the depot.

use smithers_agents::agent::{BoxFuture, Event, EventSink};
use tokio::sync::watch;

use crate::depot::{Depot, Shelf};
use crate::limits::PAGE_BYTES;
use crate::message::Page;
use crate::patience::Patience;

pub(super) struct Pager<'a> {
    pub depot: &'a Depot,
    pub patience: Patience<'a>,
    /// What heartbeats carry.
    pub shown: &'a watch::Sender<Page>,
    pub open: Page,
    pub bytes: usize,
}

impl EventSink for Pager<'_> {
    fn send(&mut self, event: Event) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.bytes += serde_json::to_vec(&event).map_or(0, |json| json.len());
            self.open.events.push(event.clone());
            if self.bytes <= PAGE_BYTES {
                return self.shown.send_modify(|page| page.events.push(event));
            }
            let put = || self.depot.put(Shelf::Page(self.open.number), &self.open, &[]);
            if self.patience.insist(put).await.is_err() {
                // Budgets would be blind from here on. The report takes the page, if it can be sent.
                return self.patience.stop.request();
            }
            (self.open, self.bytes) = (Page { number: self.open.number + 1, events: vec![] }, 0);
            self.shown.send_replace(self.open.clone());
        })
    }
}
