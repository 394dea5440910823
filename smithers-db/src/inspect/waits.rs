//! What an execution is waiting for.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::outline::{newest_root, path};
use crate::sqlite::{Coded, Connection, Scope, args, from_json};
use crate::time::timestamp;
use crate::{Message, Millis, NodeKind, Result, Seq, Waiting, inbox};

/// A wait that has not ended.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OpenWait {
    /// What a [`Message::Answer`] names.
    pub request: Seq,
    /// The node that waits.
    pub step: Seq,
    /// That node's path.
    pub path: String,
    /// When the wait began.
    pub since: Timestamp,
    /// What it is for.
    #[serde(flatten)]
    pub waiting: Waiting,
    /// An answer that has been sent, and that no run has read yet.
    pub queued_answer: Option<Value>,
}

pub(super) fn open(connection: &mut Connection, scope: Scope) -> Result<Vec<OpenWait>> {
    // A pass that started from the top has left the waits of earlier ones behind.
    let Some(root) = newest_root(connection, scope)? else { return Ok(Vec::new()) };
    let rows: Vec<(i64, i64, Millis, String)> = connection.rows(
        "SELECT wait.slot, wait.parent, wait.started_at, wait.detail
         FROM smithers_nodes AS wait CROSS JOIN smithers_nodes AS step ON step.slot = wait.parent
         WHERE wait.slot BETWEEN ? AND ? AND wait.kind = ?
           AND wait.end_seq IS NULL AND step.end_seq IS NULL
         ORDER BY wait.slot",
        args![scope.slot(root), scope.last(), NodeKind::Wait.code()],
    )?;
    let pending = inbox::pending(connection, scope)?;
    let queued = |wait| {
        pending.iter().find_map(|(_, message)| match message {
            Message::Answer { request, value } if *request == wait => Some(value.clone()),
            _ => None,
        })
    };
    let decode = |(slot, parent, since, detail): (_, _, _, String)| {
        let (request, step) = (Scope::seq(slot), Scope::seq(parent));
        Ok(OpenWait {
            request,
            step,
            path: path(connection, scope, step)?,
            since: timestamp(since),
            waiting: from_json(&detail)?,
            queued_answer: queued(request),
        })
    };
    rows.into_iter().map(decode).collect()
}
