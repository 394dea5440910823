//! A node as the journal has it: how its end is written, and how it is read back.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smithers_db::engine::{Ending, NodeKind, NodeRow};
use smithers_db::json;

use super::fact::Facts;
use super::facts;
use super::session::Session;
use crate::failure::Halt;

/// The row of a node that an earlier process started and, if it is open, the records below it.
pub(crate) struct Record {
    pub row: NodeRow,
    pub children: Vec<Record>,
    /// The hash of its source as it was, if its list has found that the source has changed since.
    pub edited_from: Option<u64>,
}

/// The value of a row that ended as [`Ending::BrokeOut`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Exit {
    Break,
    BreakWith(Value),
    Continue,
}

/// How a result is stored. `None` for an interruption, which leaves its node open.
pub(crate) fn encode_result(
    result: &Result<Value, Halt>,
    keeps_value: bool,
) -> Option<(Ending, Option<String>)> {
    let exit = match result {
        Ok(value) => return Some((Ending::Done, keeps_value.then(|| value.to_string()))),
        // Resume rule `failures and breaks`: these are stored like any other result.
        Err(Halt::Failed(failure)) => {
            return Some((Ending::Failed, json::encode(failure).ok().map(|json| json.to_string())));
        }
        Err(Halt::Break(None)) => Exit::Break,
        Err(Halt::Break(Some(value))) => Exit::BreakWith(value.clone()),
        Err(Halt::Continue) => Exit::Continue,
        Err(Halt::Interrupted) => return None,
    };
    Some((Ending::BrokeOut, serde_json::to_string(&exit).ok()))
}

impl Record {
    pub fn is_open(&self) -> bool {
        self.row.end.is_none()
    }

    pub fn has_failed(&self) -> bool {
        self.row.end.as_ref().is_some_and(|end| end.ending == Ending::Failed)
    }

    /// Whether it has ended, and had started a step or changed state.
    pub fn worked(&self) -> bool {
        self.row.end.as_ref().is_some_and(|end| end.worked)
    }

    pub fn value(&self) -> Option<Value> {
        serde_json::from_str(self.row.end.as_ref()?.value.as_ref()?).ok()
    }

    /// How the node ended. `None` if it is open, or if what is needed for that cannot be read.
    pub fn result(&self, needs_value: bool) -> Option<Result<Value, Halt>> {
        Some(match self.row.end.as_ref()?.ending {
            Ending::Done if needs_value => Ok(self.value()?),
            Ending::Done => Ok(Value::Null),
            Ending::Failed => Err(Halt::Failed(json::decode(&self.value()?).ok()?)),
            Ending::BrokeOut => Err(match Exit::deserialize(self.value()?).ok()? {
                Exit::Break => Halt::Break(None),
                Exit::BreakWith(value) => Halt::Break(Some(value)),
                Exit::Continue => Halt::Continue,
            }),
        })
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
                let own = self.facts();
                own.contains(&facts::RESULT)
                    || own.contains(&facts::once_started(row.reopened))
                    || own.contains(&facts::OUTCOME_UNKNOWN)
            }
            (None, _) => self.children.iter().any(Self::has_results),
        }
    }

    /// Gives the node up for good. It leaves its list, and what is open in it counts as passed over.
    pub fn discard(self, session: &Session) {
        let mut row = self.row;
        if row.kind == NodeKind::Wait {
            session.inbox.stop_listening(row.id);
        }
        for child in self.children.into_iter().filter(Record::is_open) {
            child.discard(session);
        }
        row.kind = NodeKind::Skipped;
        row.shape = 0;
        row.end = Some(session.node_end(Ending::Done, None, false));
        session.save_row(row);
    }
}
