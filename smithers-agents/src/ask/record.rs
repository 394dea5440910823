//! Putting an attempt's events in the journal, and passing them to the author's callbacks.

use serde_json::Value;
use smithers_core::engine::{Attempt, Step};
use smithers_core::{Callback, Halt};

use super::NamedConversation;
use super::cost::{Pricing, Stage};
use super::course::Course;
use crate::agent::{BoxFuture, Entry, Event, EventSink, Meter, Usage, excess};
use crate::facts;
use crate::limits::{MAX_ENTRY_BYTES, MAX_TRANSCRIPT_BYTES};
use crate::process::Stop;

/// What `on_tool_call` receives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The tool.
    pub name: String,
    /// Its arguments.
    pub input: Value,
}

pub(super) struct Observers<'a> {
    pub on_progress: Option<Callback<'a, String>>,
    pub on_tool_call: Option<Callback<'a, ToolCall>>,
}

/// A course, and where it is stored.
pub(super) struct Logbook<'a> {
    pub step: &'a Step,
    pub course: Course,
    pub conversation: Option<&'a NamedConversation>,
}

impl Logbook<'_> {
    pub fn stored(step: &Step) -> Result<Course, Halt> {
        Ok(step.recall(facts::course(step.execution_id()))?.unwrap_or_default())
    }

    /// Makes `lane` the current one.
    pub fn turn_to(&mut self, lane: usize) -> Result<(), Halt> {
        self.course.current = lane;
        if let Some(conversation) = self.conversation {
            self.course.adopt(conversation.load(self.step, &self.course.lane().vendor)?);
        }
        Ok(())
    }

    pub fn change<T>(&mut self, change: impl FnOnce(&mut Course) -> T) -> Result<T, Halt> {
        let value = change(&mut self.course);
        if let Some(conversation) = self.conversation {
            let lane = self.course.lane();
            conversation.store(self.step, &lane.vendor, lane.thread.as_ref())?;
        }
        self.step.remember(facts::course(self.step.execution_id()), &self.course).map(|()| value)
    }
}

pub(super) struct Recorder<'r, 'a> {
    pub logbook: &'r mut Logbook<'a>,
    pub attempt: &'r mut Attempt,
    pub observers: &'r Observers<'a>,
    pub stop: &'r Stop,
    /// What an earlier process's task has counted of this same attempt.
    pub counted: Usage,
    pub pricing: Pricing,
    /// Whether the attempt goes on when the engine dies, so that a resume will learn its cost.
    pub outlives_engine: bool,
    /// The cost at which to stop an agent that cannot keep to a limit itself.
    pub stop_at_usd: Option<f64>,
    pub transcript_bytes: usize,
    /// Why the attempt was stopped from this side.
    pub halt: Option<Halt>,
}

impl Recorder<'_, '_> {
    /// Charges the attempt for `meter`, and gives that with its cost filled in.
    pub fn charge(&mut self, meter: Meter, stage: Stage) -> Meter {
        let mut meter = self.pricing.apply(meter, stage);
        if self.outlives_engine && stage == Stage::Running {
            meter.usage.estimated_usd = None;
        }
        let estimated_usd = meter.usage.estimated_usd;
        self.attempt.spend(Usage { estimated_usd, ..excess(meter.usage, self.counted) });
        meter
    }

    /// Records the spend of the running attempt.
    pub fn on_usage(&mut self, meter: Meter) -> Result<(), Halt> {
        let meter = self.charge(meter, Stage::Running);
        if self.has_spent_its_share(&meter) {
            self.stop.request();
        }
        self.logbook.change(|course| course.on_usage(meter))
    }

    pub fn has_spent_its_share(&self, meter: &Meter) -> bool {
        let cost = excess(meter.usage, self.counted).cost_usd.unwrap_or_default();
        self.stop_at_usd.is_some_and(|share| cost >= share)
    }

    async fn take(&mut self, event: Event) -> Result<(), Halt> {
        match event {
            Event::Conversation(id) => self.logbook.change(|course| course.on_conversation(id)),
            Event::Usage(meter) => self.on_usage(meter),
            Event::Entry(entry) => {
                if matches!(entry, Entry::ToolCall { .. }) {
                    self.logbook.course.on_work();
                }
                self.log(&entry).await?;
                self.observe(entry).await
            }
        }
    }

    async fn log(&mut self, entry: &Entry) -> Result<(), Halt> {
        if self.transcript_bytes > MAX_TRANSCRIPT_BYTES {
            return Ok(());
        }
        let mut entry = entry.clone();
        self.transcript_bytes += size_of::<Entry>() + abridge(&mut entry);
        if self.transcript_bytes > MAX_TRANSCRIPT_BYTES {
            let limit = MAX_TRANSCRIPT_BYTES >> 20;
            entry =
                Entry::Notice { text: format!("the transcript ends at its limit of {limit} MiB") };
        }
        self.attempt.log(entry).await
    }

    async fn observe(&self, entry: Entry) -> Result<(), Halt> {
        let (step, Observers { on_progress, on_tool_call }) = (self.logbook.step, self.observers);
        match (entry, on_progress, on_tool_call) {
            _ if self.halt.is_some() => Ok(()),
            (Entry::Text { text }, Some(callback), _) => step.call(callback, text).await,
            (Entry::ToolCall { name, input, .. }, _, Some(callback)) => {
                step.call(callback, ToolCall { name, input }).await
            }
            _ => Ok(()),
        }
    }
}

impl EventSink for Recorder<'_, '_> {
    fn send(&mut self, event: Event) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Err(halt) = self.take(event).await {
                self.halt.get_or_insert(halt);
                self.stop.request();
            }
        })
    }
}

/// Cuts an entry down to its limit, and gives its size.
fn abridge(entry: &mut Entry) -> usize {
    let cut = |text: &mut String| {
        let kept = text.floor_char_boundary(MAX_ENTRY_BYTES);
        if kept < text.len() {
            *text = format!("{}\n[{} bytes omitted]", &text[..kept], text.len() - kept);
        }
        text.len()
    };
    match entry {
        Entry::ToolCall { input, .. } => {
            let mut text = input.to_string();
            let size = cut(&mut text);
            if size > MAX_ENTRY_BYTES {
                *input = text.into();
            }
            size
        }
        Entry::Prompt { text }
        | Entry::Text { text }
        | Entry::ToolResult { text, .. }
        | Entry::Output { text }
        | Entry::Notice { text } => cut(text),
        _ => 0,
    }
}
