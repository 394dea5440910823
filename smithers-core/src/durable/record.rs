//! A node as the journal has it: writing its end, and reading that back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smithers_db::{Ending, NodeEnd, NodeKind, NodeRow, json, now};

use super::{Facts, Session};
use crate::schedule::Node;
use crate::{Halt, facts};

/// A row, and if it is open, what lies below it.
pub(crate) struct Record {
    pub row: NodeRow,
    pub children: Vec<Record>,
    /// The hash of its source as it was, if its list has found that the source has changed since.
    pub edited_from: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Left {
    Break,
    BreakWith(Value),
    Continue,
}

/// How a result is stored. `None` for an interruption, which ends nothing.
pub(super) fn ending(result: &Result<Value, Halt>, keep: bool) -> Option<(Ending, Option<String>)> {
    let left = |left| (Ending::Left, serde_json::to_string(&left).ok());
    Some(match result {
        Ok(value) => (Ending::Done, keep.then(|| value.to_string())),
        Err(Halt::Failed(failure)) => {
            (Ending::Failed, json::encode(failure).ok().map(|failure| failure.to_string()))
        }
        Err(Halt::Break(value)) => left(value.clone().map_or(Left::Break, Left::BreakWith)),
        Err(Halt::Continue) => left(Left::Continue),
        Err(Halt::Interrupted) => return None,
    })
}

impl Record {
    pub fn worked(&self) -> bool {
        self.row.end.as_ref().is_some_and(|end| end.worked)
    }

    pub fn facts(&self) -> Facts {
        let mut facts = Facts::default();
        for child in self.children.iter().filter(|child| child.row.kind == NodeKind::Fact) {
            facts.load(&child.row);
        }
        facts
    }

    /// Whether giving it up would lose a step's result, or hide what a `once` step may have done.
    pub fn has_results(&self) -> bool {
        let row = &self.row;
        match (&row.end, row.kind) {
            (_, NodeKind::Fact | NodeKind::Skipped | NodeKind::Wait) => false,
            // Only a loop's newest iteration is loaded.
            (_, NodeKind::Iteration) if row.position > 1 => true,
            (Some(end), NodeKind::Step) => end.ending != Ending::Failed,
            (Some(end), _) => end.worked,
            (None, NodeKind::Step) => {
                let facts = self.facts();
                facts.contains(&facts::RESULT)
                    || facts.contains(&facts::once_started(row.reopened))
                    || facts.contains(&facts::OUTCOME_UNKNOWN)
            }
            (None, _) => self.children.iter().any(Self::has_results),
        }
    }

    /// Gives the node up for good. It leaves its list, and what is open in it counts as passed over.
    pub fn discard(self, session: &Session) {
        let mut row = self.row;
        if row.kind == NodeKind::Wait {
            session.listen(row.id, None);
        }
        for child in self.children.into_iter().filter(|child| child.row.end.is_none()) {
            child.discard(session);
        }
        row.kind = NodeKind::Skipped;
        row.shape = 0;
        let seq = session.tick();
        row.end =
            Some(NodeEnd { seq, at: now(), ending: Ending::Done, value: None, worked: false });
        session.save_row(row);
    }

    pub fn value(&self) -> Option<Value> {
        serde_json::from_str(self.row.end.as_ref()?.value.as_ref()?).ok()
    }

    /// How the node ended, as if it had just now. `None` if it is open.
    pub fn result(&self, parent: &Arc<Node>, wanted: bool) -> Option<Result<Value, Halt>> {
        let end = self.row.end.as_ref()?;
        if end.worked {
            parent.mark_worked();
        }
        let result = match end.ending {
            Ending::Done if !wanted => Some(Ok(Value::Null)),
            Ending::Done => self.value().map(Ok),
            Ending::Failed => {
                self.value().and_then(|v| json::decode(&v).ok()).map(Halt::Failed).map(Err)
            }
            Ending::Left => self.value().and_then(|v| Left::deserialize(v).ok()).map(|left| {
                Err(match left {
                    Left::Break => Halt::Break(None),
                    Left::BreakWith(value) => Halt::Break(Some(value)),
                    Left::Continue => Halt::Continue,
                })
            }),
        };
        Some(result.unwrap_or_else(|| {
            let path = parent.path_to(&self.row.label);
            Err(parent.refuse(
                &format!("`{path}` ended with no recorded value, but one is needed"),
                &path,
            ))
        }))
    }
}
