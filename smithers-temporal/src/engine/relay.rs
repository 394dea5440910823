//! Passing a worker's events on to the step: all of them, in order, and once across restarts.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use smithers_agents::agent::{Event, Meter};
use smithers_agents::executor::{AttemptId, Job};
use smithers_core::Halt;
use smithers_core::engine::Step;

use super::facts;
use crate::message::Page;
use crate::retry::RetryPolicy;
use crate::transport::{GitTransport, RefKind};

/// The next event to pass on.
#[derive(Serialize, Deserialize)]
pub(super) struct Cursor {
    attempt: AttemptId,
    #[serde(rename = "parcel")]
    transfer_id: String,
    page: u32,
    index: usize,
    spend: Option<Meter>,
}

/// The latest spend that this attempt's worker reported.
pub(super) fn spent(step: &Step, attempt: &AttemptId) -> Result<Option<Meter>, Halt> {
    match step.recall(facts::CURSOR)? {
        Some(cursor) if cursor.attempt == *attempt => Ok(cursor.spend),
        _ => Ok(None),
    }
}

impl Cursor {
    pub fn load(job: &Job<'_>, transfer_id: &str) -> Result<Self> {
        let stored = job.step.recall(facts::CURSOR).map_err(Halt::into_error)?;
        if let Some(cursor) = stored
            && cursor.transfer_id == transfer_id
        {
            return Ok(cursor);
        }
        let transfer_id = transfer_id.to_owned();
        Ok(Self { attempt: job.id.clone(), transfer_id, page: 0, index: 0, spend: None })
    }

    /// Passes on what is new, up to the end of `latest`.
    pub async fn forward_up_to(
        &mut self,
        latest: Page,
        transport: &GitTransport,
        policy: RetryPolicy<'_>,
        job: &mut Job<'_>,
    ) -> Result<()> {
        while self.page < latest.number {
            let kind = RefKind::Page(self.page);
            let missing = || format!("`{}` is gone from the git remote", transport.reference(kind));
            let (page, _) = policy.retry(|| transport.fetch(kind)).await?.with_context(missing)?;
            self.forward(page, job).await?;
            self.page += 1;
            self.index = 0;
        }
        if self.page == latest.number { self.forward(latest, job).await } else { Ok(()) }
    }

    async fn forward(&mut self, page: Page, job: &mut Job<'_>) -> Result<()> {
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
