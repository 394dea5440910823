//! What the engine and a worker tell each other.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use smithers_agents::agent::{Event, Outcome, Request};
use smithers_agents::git::transfer::Snapshot;
use smithers_agents::process::{Captured, Process};

/// The type of every activity. A worker refuses any other, so two versions never misread each other.
pub(crate) const ACTIVITY_TYPE: &str = concat!("smithers-step-", env!("CARGO_PKG_VERSION"));

/// An activity's input: where its [`Order`] is.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub url: String,
    pub parcel: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub work: Work,
    pub snapshot: Snapshot,
    /// The step's directory, from the top of the work tree.
    pub inside: PathBuf,
    /// The name of its checkout on the worker.
    pub place: String,
    /// `user.name` and `user.email`, for the commits that it makes.
    pub author: Vec<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Work {
    Agent { name: String, request: Box<Request> },
    Command(Box<Process>),
}

/// A run of events. Heartbeats carry the open page; all earlier ones are in the depot.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Page {
    pub number: u32,
    pub events: Vec<Event>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub ending: Ending,
    pub snapshot: Snapshot,
    pub last_page: Page,
    pub worker: String,
    pub was_scripted: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Ending {
    Agent(Box<Outcome>),
    Command(Result<Captured, String>),
}

/// The queue that only one worker serves.
pub(crate) fn own_queue(queue: &str, worker: &str) -> String {
    format!("{queue}@{worker}")
}

/// 128 random bits, in hexadecimal.
pub(crate) fn random_name() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Whether `text` could be a [`random_name`], and so is safe in a path or a ref.
pub(crate) fn is_random_name(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
