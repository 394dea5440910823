//! What the engine and a worker tell each other.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use smithers_agents::agent::{Event, Outcome, Request};
use smithers_agents::process::{Captured, Process};
use smithers_git::transfer::Snapshot;

/// The type of every activity. A worker refuses any other, so two versions never misread each
/// other.
pub(crate) const ACTIVITY_TYPE: &str = concat!("smithers-step-", env!("CARGO_PKG_VERSION"));

/// An activity's input: where its [`WorkRequest`] is.
#[derive(Serialize, Deserialize)]
pub(crate) struct ActivityInput {
    pub url: String,
    #[serde(rename = "parcel")]
    pub transfer_id: String,
}

/// What a worker is to run, and on which files.
#[derive(Serialize, Deserialize)]
pub(crate) struct WorkRequest {
    pub work: Work,
    pub snapshot: Snapshot,
    /// The step's directory, from the top of the work tree.
    #[serde(rename = "inside")]
    pub subdir: PathBuf,
    /// The name of its checkout on the worker.
    #[serde(rename = "place")]
    pub checkout: String,
    /// `user.name` and `user.email`, for the commits that it makes.
    pub author: Vec<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Work {
    Agent {
        name: String,
        request: Box<Request>,
        /// The name of the step, by which a worker's script picks its turn.
        #[serde(default)]
        step: Option<String>,
    },
    Command(Box<Process>),
}

/// Consecutive events of a step. Heartbeats carry the open page; all earlier ones are on the git
/// remote.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Page {
    pub number: u32,
    pub events: Vec<Event>,
}

/// How the work ended, and the files that it left.
#[derive(Serialize, Deserialize)]
pub(crate) struct WorkReport {
    pub ending: WorkResult,
    pub snapshot: Snapshot,
    pub last_page: Page,
    pub worker: String,
    pub was_scripted: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum WorkResult {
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
