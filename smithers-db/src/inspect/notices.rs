//! What the engine has stored for the summary at a run's end.

use serde::{Deserialize, Serialize};

use super::Inspection;
use super::outline::of_newest_root;
use crate::Result;
use crate::engine::NodeKind;
use crate::sqlite::{Connection, ExecutionNo, SqlEnum, args, from_json};

/// The things that the summary says, besides the outcome.
#[derive(Clone, Debug, Default)]
pub struct Notices {
    /// Those that stand until a step withdraws them, oldest first.
    pub standing: Vec<Notice>,
    /// Why the outermost loops ended, oldest first.
    pub loops: Vec<LoopEnd>,
}

/// Something that the user should know, such as that a branch was kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// What it is about. For a worktree that is its branch, as `refs/heads/…`.
    pub topic: String,
    /// The sentence.
    pub text: String,
}

/// Why a loop ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoopEnd {
    /// The loop.
    pub path: String,
    /// Completes "the loop …".
    pub reason: String,
}

impl Inspection {
    /// The newest `limit` notices and ends of loops.
    pub async fn notices(&self, limit: u32) -> Result<Notices> {
        let read = move |connection: &mut Connection, number: ExecutionNo| {
            let mut notices = Notices::default();
            let Some(since) = since(connection, number)? else { return Ok(notices) };
            for (topic, json) in family(connection, number, &format!("notice {since}:"), limit)? {
                notices.standing.push(Notice { topic, text: from_json(&json)? });
            }
            for (_, json) in family(connection, number, &format!("loop end {since}:"), limit)? {
                notices.loops.push(from_json(&json)?);
            }
            Ok(notices)
        };
        self.db.read(read).await
    }
}

pub(super) fn is_scripted(connection: &mut Connection, number: ExecutionNo) -> Result<bool> {
    let is_scripted = connection.scalar(
        concat!(
            "SELECT value IS 'true' FROM smithers_nodes WHERE parent = ?1 AND label = (",
            of_newest_root!("detail"),
            ") || ':scripted' LIMIT 1"
        ),
        args![number.first_slot(), NodeKind::Root.code()],
    )?;
    Ok(is_scripted.unwrap_or(false))
}

/// The moment at which the newest pass began, which is in the names of its facts.
fn since(connection: &mut Connection, number: ExecutionNo) -> Result<Option<String>> {
    let arguments = args![number.first_slot(), NodeKind::Root.code()];
    Ok(connection.scalar::<Option<String>>(of_newest_root!("detail"), arguments)?.flatten())
}

/// The rest of the name and the newest value of each of the execution's facts that begins with
/// `prefix`, without those that were withdrawn.
fn family(
    connection: &mut Connection,
    number: ExecutionNo,
    prefix: &str,
    limit: u32,
) -> Result<Vec<(String, String)>> {
    // Beside `max`, SQLite gives the other columns of the row that has the maximum.
    let rows: Vec<(String, String, i64)> = connection.rows(
        "SELECT substr(label, length(?2) + 1), value, max(slot) AS newest FROM smithers_nodes
         WHERE parent = ?1 AND instr(label, ?2) = 1
         GROUP BY label HAVING value != 'null' ORDER BY newest DESC LIMIT ?3",
        args![number.first_slot(), prefix, limit],
    )?;
    Ok(rows.into_iter().rev().map(|(name, json, _)| (name, json)).collect())
}
