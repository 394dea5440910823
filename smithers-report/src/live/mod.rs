//! The live view, which a workflow draws from its events and `smithers watch` from the database.

mod frame;
mod overlay;

use std::collections::BTreeMap;

use smithers_db::{Entry, Millis, Spend, Usage, Waiting};

pub use self::frame::draw;
pub use self::overlay::Overlay;
use crate::{text, tools};

/// How much of one line of a step's output is kept.
const LINE_CHARS: usize = 300;

/// A run at one moment.
pub struct Scene<'a> {
    /// The time, against which waits are shown.
    pub now: Millis,
    /// How long the run has lasted.
    pub elapsed: Millis,
    /// What it has spent, its running attempts included.
    pub spend: Spend,
    /// The attempts that have completed.
    pub done: u64,
    /// The attempts that have failed.
    pub failed: u64,
    /// The running attempts, oldest first.
    pub steps: Vec<Step<'a>>,
    /// The open waits, oldest first.
    pub waits: Vec<Wait<'a>>,
    /// Each loop's iteration and limit, by path.
    pub loops: &'a BTreeMap<String, (u32, u32)>,
}

/// A running attempt.
pub struct Step<'a> {
    /// Its step.
    pub path: &'a str,
    /// How long it has run.
    pub elapsed: Millis,
    /// What it has spent, if it calls an agent.
    pub usage: Option<Usage>,
    /// Its last [`activity`].
    pub activity: &'a str,
}

/// An open wait.
pub struct Wait<'a> {
    /// The step that waits.
    pub path: &'a str,
    /// What it waits for.
    pub waiting: &'a Waiting,
}

/// What a step is doing once `entry` is in its transcript: a tool call, or the last line that it
/// printed. `None` if the entry says nothing about that.
pub fn activity(entry: &Entry) -> Option<String> {
    match entry {
        Entry::ToolCall { name, input, .. } => {
            Some(format!("{name} {}", clipped(tools::subject(input))))
        }
        Entry::ToolResult { .. } => Some(String::new()),
        Entry::Text { text } | Entry::Output { text } => last_lines(text).next(),
        Entry::Notice { text } => Some(clipped(text)),
        _ => None,
    }
}

/// The lines of `text` that are not blank, last first, each [safe](text::safe) and cut short.
pub fn last_lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().rev().filter(|line| !line.trim().is_empty()).map(clipped)
}

fn clipped(text: &str) -> String {
    text::safe(&text.chars().take(LINE_CHARS).collect::<String>()).into_owned()
}
