//! An agent that follows a script, for tests and dry runs.
//!
//! ```
//! use smithers_agents::agent::FailureKind;
//! use smithers_agents::script::{ScriptedAgent, Turn};
//!
//! let agent = ScriptedAgent::new([
//!     Turn::fail(FailureKind::Transient),
//!     Turn::reply("Fixed.").edit("src/lib.rs", "a - b", "a + b").cost(0.20),
//!     Turn::data(serde_json::json!({"approved": true})).for_step("review").repeat(),
//! ]);
//! assert!(agent.requests().is_empty());
//! ```
//!
//! The same script as a file, in which [`Turn`] lists every field:
//!
//! ```json
//! [
//!   { "fail": "transient" },
//!   { "reply": "Fixed.", "edit": [{ "path": "src/lib.rs", "old": "a - b", "new": "a + b" }], "cost_usd": 0.20 },
//!   { "step": "review", "data": { "approved": true }, "repeat": true }
//! ]
//! ```

mod play;
mod turn;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use smithers_core::{Flow, RunError};

pub use self::turn::Turn;
use crate::agent::{Agent, BoxFuture, EventSink, Failure, FailureKind, Outcome, Request};
use crate::process::Supervision;
use crate::{Agents, id, json};

/// An [`Agent`] that plays [`Turn`]s. Clones share their place in the script and their record of requests.
///
/// A request gets the first turn with uses left that asks for its step or for text in its prompt. If there is none, it
/// gets the first that asks for nothing. If there is none of those either, the attempt fails.
#[derive(Clone, Debug)]
pub struct ScriptedAgent {
    turns: Arc<[Turn]>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    uses: Vec<u32>,
    requests: Vec<Request>,
}

/// A script file could not be read.
#[derive(Debug, thiserror::Error)]
#[error("could not read the agent script `{}`: {cause}", path.display())]
pub struct ScriptError {
    path: PathBuf,
    cause: String,
}

impl ScriptedAgent {
    /// Its [`Agent::name`].
    pub const NAME: &str = "script";

    /// An agent that plays these turns.
    pub fn new(turns: impl IntoIterator<Item = Turn>) -> Self {
        let turns: Arc<[Turn]> = turns.into_iter().collect();
        Self {
            state: Arc::new(Mutex::new(State { uses: vec![0; turns.len()], requests: Vec::new() })),
            turns,
        }
    }

    /// Reads a JSON file that holds a list of turns. An error names the file and the line.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ScriptError> {
        let error = |cause: String| ScriptError { path: path.as_ref().to_owned(), cause };
        let text = std::fs::read_to_string(&path).map_err(|cause| error(cause.to_string()))?;
        json::parse_file::<Vec<Turn>>(&text)
            .map(Self::new)
            .map_err(|cause| error(cause.to_string()))
    }

    /// Runs a workflow in memory, with this script in place of every agent. [`Agents`] has more settings.
    pub async fn play(&self, workflow: Flow<'_>) -> Result<smithers_core::Outcome, RunError> {
        Agents::new().scripted(self.clone()).runner().run(workflow).await
    }

    /// The requests that it has been given in this process, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    /// The prompts of [`requests`](Self::requests).
    pub fn prompts(&self) -> Vec<String> {
        self.state.lock().requests.iter().map(|request| request.prompt.clone()).collect()
    }

    /// Takes up where an earlier process left off, given the [`Outcome::script_turn`] of every attempt that it recorded.
    ///
    /// Uses are raised to these counts, so it is harmless to say the same again. A turn that was cut short is played
    /// again, and its file changes are safe to repeat.
    pub fn mark_used(&self, turns: impl IntoIterator<Item = usize>) {
        let mut turns: Vec<usize> = turns.into_iter().collect();
        turns.sort_unstable();
        let mut state = self.state.lock();
        for same in turns.chunk_by(|a, b| a == b) {
            if let Some(uses) = state.uses.get_mut(same[0]) {
                *uses = (*uses).max(same.len().try_into().unwrap_or(u32::MAX));
            }
        }
    }

    fn take_turn(&self, request: &Request) -> Result<Claim<'_>, Failure> {
        let mut state = self.state.lock();
        state.requests.push(request.clone());
        self.check(request)?;
        let mut open =
            self.turns.iter().enumerate().filter(|(index, turn)| {
                turn.lasts_beyond(state.uses[*index]) && turn.fits(request)
            });
        let Some((index, _)) =
            open.clone().find(|(_, turn)| turn.is_selective()).or_else(|| open.next())
        else {
            let step = request
                .step
                .as_ref()
                .map(|step| format!("step `{step}` with "))
                .unwrap_or_default();
            let start: String = request.prompt.chars().take(80).collect();
            let message = format!(
                "the agent script has no turn left for {step}the prompt {start:?}; add one, or let one repeat"
            );
            return Err(Failure::new(FailureKind::Other, message));
        };
        state.uses[index] += 1;
        Ok(Claim { agent: self, index, is_spent: false })
    }
}

/// One use of a turn, which is given back if the attempt is stopped or dropped.
struct Claim<'a> {
    agent: &'a ScriptedAgent,
    index: usize,
    is_spent: bool,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if !self.is_spent {
            self.agent.state.lock().uses[self.index] -= 1;
        }
    }
}

impl Agent for ScriptedAgent {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn reports_cost(&self) -> bool {
        true
    }

    fn new_conversation_id(&self) -> Option<String> {
        Some(id::uuid())
    }

    fn check(&self, request: &Request) -> Result<(), Failure> {
        request.check()
    }

    fn run<'a>(
        &'a self,
        request: &'a Request,
        supervision: &'a Supervision,
        events: &'a mut dyn EventSink,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let mut claim = match self.take_turn(request) {
                Ok(claim) => claim,
                Err(failure) => return Outcome::refused(request, failure),
            };
            let outcome = play::play(&self.turns[claim.index], request, supervision, events).await;
            let was_stopped =
                outcome.result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Stopped);
            claim.is_spent = !(was_stopped && supervision.stop.is_requested());
            Outcome { script_turn: claim.is_spent.then_some(claim.index), ..outcome }
        })
    }
}
