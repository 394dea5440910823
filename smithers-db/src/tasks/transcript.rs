//! What a task said and did.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::TranscriptRow;
use crate::sqlite::{Connection, ExecutionNo, Insert, args, from_json, to_json};
use crate::time::timestamp;
use crate::{Millis, Page, Result, TaskId};

/// One event of a transcript, in the same form for every agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entry {
    /// What the agent was asked.
    Prompt {
        /// The prompt.
        text: String,
    },
    /// What the agent said.
    Text {
        /// Its words.
        text: String,
    },
    /// The agent called a tool.
    ToolCall {
        /// Pairs the call with its result.
        id: String,
        /// The tool.
        name: String,
        /// Its arguments.
        input: Value,
    },
    /// A tool answered.
    ToolResult {
        /// The id of the call.
        id: String,
        /// The answer.
        text: String,
        /// Whether the tool failed.
        is_error: bool,
    },
    /// What a command printed.
    Output {
        /// The output.
        text: String,
    },
    /// A remark from the engine, such as a retry.
    Notice {
        /// The remark.
        text: String,
    },
}

impl Entry {
    /// About how many bytes it holds.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        match self {
            Self::ToolCall { input, .. } => input.to_string().len(),
            Self::Prompt { text }
            | Self::Text { text }
            | Self::ToolResult { text, .. }
            | Self::Output { text }
            | Self::Notice { text } => text.len(),
        }
    }
}

/// An [`Entry`] in its place.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TranscriptEntry {
    /// Its place in the transcript, from 0.
    pub index: i64,
    /// When it arrived.
    pub at: Timestamp,
    /// What it says.
    pub entry: Entry,
}

const INSERT: Insert = Insert {
    head: "INSERT OR REPLACE INTO smithers_transcript VALUES",
    row: "(?,?,?,?)",
    tail: "",
};

pub(crate) fn write(
    connection: &mut Connection,
    number: ExecutionNo,
    rows: Vec<TranscriptRow>,
) -> Result<()> {
    connection.insert(&INSERT, rows, |values, row| {
        values.bind(number.slot(row.task)).bind(row.index.cast_signed());
        values.bind(row.at).bind(to_json(&row.entry));
    })
}

pub(super) fn read(
    connection: &mut Connection,
    number: ExecutionNo,
    task: TaskId,
    page: Page,
) -> Result<Vec<TranscriptEntry>> {
    let rows: Vec<(i64, Millis, String)> = connection.rows(
        "SELECT position, at, entry FROM smithers_transcript WHERE task = ? AND position > ?
         ORDER BY position LIMIT ?",
        args![number.slot(task.seq()), page.after.unwrap_or(-1), page.limit],
    )?;
    let mut entries = Vec::with_capacity(rows.len());
    for (index, at, entry) in rows {
        entries.push(TranscriptEntry { index, at: timestamp(at), entry: from_json(&entry)? });
    }
    Ok(entries)
}
