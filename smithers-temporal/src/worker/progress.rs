//! Gathering a step's events into pages.
//!
//! Temporal keeps only an activity's last heartbeat, so each repeats the open page, and a full page
//! moves to the git remote.

use smithers_agents::agent::{BoxFuture, Event, EventSink};
use tokio::sync::watch;

use crate::limits::PAGE_BYTES;
use crate::message::Page;
use crate::retry::RetryPolicy;
use crate::transport::{GitTransport, RefKind};

pub(super) struct Pager<'a> {
    pub transport: &'a GitTransport,
    pub policy: RetryPolicy<'a>,
    /// What heartbeats carry.
    pub heartbeat_page: &'a watch::Sender<Page>,
    pub open: Page,
    pub bytes: usize,
}

impl EventSink for Pager<'_> {
    fn send(&mut self, event: Event) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.bytes += serde_json::to_vec(&event).map_or(0, |json| json.len());
            self.open.events.push(event.clone());
            if self.bytes <= PAGE_BYTES {
                return self.heartbeat_page.send_modify(|page| page.events.push(event));
            }
            let put = || self.transport.put(RefKind::Page(self.open.number), &self.open, &[]);
            if self.policy.retry(put).await.is_err() {
                // The engine could not see the spend any more, so the step stops. The page then
                // goes with the report.
                return self.policy.stop.request();
            }
            self.open = Page { number: self.open.number + 1, events: Vec::new() };
            self.bytes = 0;
            self.heartbeat_page.send_replace(self.open.clone());
        })
    }
}
