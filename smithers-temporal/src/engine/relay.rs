//! Passing a worker's events on to the step: all of them, in order, and once across restarts.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use smithers_agents::agent::{Event, Meter};
use smithers_agents::executor::{AttemptId, Job};
use smithers_core::Halt;
use smithers_core::engine::Step;

use super::facts;
use crate::depot::{Depot, Shelf};
use crate::message::Page;
use crate::patience::Patience;

/// The next event to pass on.
#[derive(Serialize, Deserialize)]
pub(super) struct Cursor {
    attempt: AttemptId,
    parcel: String,
    page: u32,
    index: usize,
    spend: Option<Meter>,
}

/// The latest spend that this attempt's worker reported.
pub(super) fn spent(step: &Step, attempt: &AttemptId) -> Result<Option<Meter>, Halt> {
    let cursor = step.recall(facts::CURSOR)?.filter(|cursor| cursor.attempt == *attempt);
    Ok(cursor.and_then(|cursor| cursor.spend))
}

impl Cursor {
    pub fn load(job: &Job<'_>, parcel: &str) -> Result<Self> {
        let stored = job.step.recall(facts::CURSOR).map_err(Halt::into_error)?;
        let stored = stored.filter(|cursor| cursor.parcel == parcel);
        let (attempt, parcel) = (job.id.clone(), parcel.to_owned());
        Ok(stored.unwrap_or(Self { attempt, parcel, page: 0, index: 0, spend: None }))
    }

    /// Passes on what is new, up to the end of `latest`.
    pub async fn catch_up(
        &mut self,
        latest: Page,
        depot: &Depot,
        patience: Patience<'_>,
        job: &mut Job<'_>,
    ) -> Result<()> {
        while self.page < latest.number {
            let shelf = Shelf::Page(self.page);
            let missing = || format!("`{}` is gone from the git remote", depot.reference(shelf));
            let (page, _) = patience.insist(|| depot.take(shelf)).await?.with_context(missing)?;
            self.pass_on(page, job).await?;
            (self.page, self.index) = (self.page + 1, 0);
        }
        if self.page == latest.number { self.pass_on(latest, job).await } else { Ok(()) }
    }

    async fn pass_on(&mut self, page: Page, job: &mut Job<'_>) -> Result<()> {
        for event in page.events.into_iter().skip(self.index) {
            // The worker knows its own secrets, but not those that the workflow has marked.
            let text = job.supervision.secrets.redact(&serde_json::to_string(&event)?);
            let event = serde_json::from_str(&text)?;
            if let Event::Usage(spend) = event {
                self.spend = Some(spend);
            }
            self.index += 1;
            // The step records the event before it first waits, so the two commit together.
            job.step.remember(facts::CURSOR, self).map_err(Halt::into_error)?;
            job.events.send(event).await;
        }
        Ok(())
    }
}
