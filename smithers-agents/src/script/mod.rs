//! An agent that follows a script, for tests and dry runs.

mod play;
mod turn;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use smithers_core::{Flow, RunError};

pub use self::turn::Turn;
use crate::agent::{Agent, BoxFuture, EventSink, Failure, FailureKind, Outcome, Request};
use crate::process::Supervision;
use crate::{Agents, id, json};

/// An [`Agent`] that plays [`Turn`]s. Clones share their place in the script and their record of
/// requests.
///
/// A request gets the first turn with uses left that asks for its step or for text in its prompt.
/// If there is none, it gets the first that asks for nothing. If there is none of those either, the
/// attempt fails.
///
/// ```
/// use smithers_agents::{AgentFailureKind, ScriptedAgent, Turn};
///
/// let agent = ScriptedAgent::new([
///     Turn::fail(AgentFailureKind::Transient),
///     Turn::reply("Fixed.").edit("src/lib.rs", "a - b", "a + b").cost(0.20),
///     Turn::data(serde_json::json!({"approved": true})).for_step("review").repeat(),
/// ]);
/// assert!(agent.requests().is_empty());
/// ```
///
/// This is the same script as a file. [`Turn`] lists every field.
///
/// ```json
/// [
///   { "fail": "transient" },
///   {
///     "reply": "Fixed.",
///     "edit": [{ "path": "src/lib.rs", "old": "a - b", "new": "a + b" }],
///     "cost_usd": 0.20
///   },
///   { "step": "review", "data": { "approved": true }, "repeat": true }
/// ]
/// ```
#[derive(Clone, Debug)]
pub struct ScriptedAgent {
    turns: Arc<[Turn]>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    /// How often each turn has been played.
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
        let state = State { uses: vec![0; turns.len()], requests: Vec::new() };
        Self { turns, state: Arc::new(Mutex::new(state)) }
    }

    /// Reads a JSON file that holds a list of turns. An error names the file and the line.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ScriptError> {
        let error = |cause: String| ScriptError { path: path.as_ref().to_owned(), cause };
        let text = std::fs::read_to_string(&path).map_err(|cause| error(cause.to_string()))?;
        json::parse_file::<Vec<Turn>>(&text)
            .map(Self::new)
            .map_err(|cause| error(cause.to_string()))
    }

    /// Runs a workflow in memory, with this script in place of every agent. [`Agents`] has more
    /// settings.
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

    /// This script as the step of this name sees it, which decides what [`Turn::for_step`] matches.
    #[doc(hidden)]
    pub fn in_step(&self, name: Option<String>) -> StepScript {
        StepScript { script: self.clone(), step: name, used_turn: Mutex::default() }
    }

    /// Takes up where an earlier process left off, given how often it played each turn.
    ///
    /// Counts are only ever raised, so it is harmless to say the same again.
    pub(crate) fn mark_used(&self, uses_by_turn: &BTreeMap<usize, usize>) {
        let mut state = self.state.lock();
        for (&turn, &count) in uses_by_turn {
            if let Some(uses) = state.uses.get_mut(turn) {
                *uses = (*uses).max(count.try_into().unwrap_or(u32::MAX));
            }
        }
    }

    fn reserve_turn(&self, step: Option<&str>, request: &Request) -> Result<Reserved<'_>, Failure> {
        let mut state = self.state.lock();
        state.requests.push(request.clone());
        request.check()?;
        let Some(index) = self.find_turn(&state.uses, step, &request.prompt) else {
            return Err(no_turn_left(step, &request.prompt));
        };
        state.uses[index] += 1;
        Ok(Reserved { script: self, index, is_used: false })
    }

    fn find_turn(&self, uses: &[u32], step: Option<&str>, prompt: &str) -> Option<usize> {
        let mut first_for_any_request = None;
        for (index, turn) in self.turns.iter().enumerate() {
            if !turn.has_uses_left(uses[index]) || !turn.fits(step, prompt) {
                continue;
            }
            if turn.is_selective() {
                return Some(index);
            }
            first_for_any_request.get_or_insert(index);
        }
        first_for_any_request
    }
}

fn no_turn_left(step: Option<&str>, prompt: &str) -> Failure {
    let start: String = prompt.chars().take(80).collect();
    let request = match step {
        Some(step) => format!("step `{step}` with the prompt {start:?}"),
        None => format!("the prompt {start:?}"),
    };
    let message =
        format!("the agent script has no turn left for {request}; add one, or let one repeat");
    Failure::new(FailureKind::Other, message)
}

/// One use of a turn. It is given back if the attempt is stopped or dropped, so that the turn is
/// played again.
struct Reserved<'a> {
    script: &'a ScriptedAgent,
    index: usize,
    is_used: bool,
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        if !self.is_used {
            self.script.state.lock().uses[self.index] -= 1;
        }
    }
}

/// A script that knows which step is asking, and remembers the turn that it played for that step.
pub struct StepScript {
    script: ScriptedAgent,
    step: Option<String>,
    used_turn: Mutex<Option<usize>>,
}

impl StepScript {
    /// The index of the turn that the latest attempt used up, for [`ScriptedAgent::mark_used`].
    pub(crate) fn take_used_turn(&self) -> Option<usize> {
        self.used_turn.lock().take()
    }
}

impl Agent for StepScript {
    fn name(&self) -> &str {
        self.script.name()
    }

    fn reports_cost(&self) -> bool {
        self.script.reports_cost()
    }

    fn new_conversation_id(&self) -> Option<String> {
        self.script.new_conversation_id()
    }

    fn check(&self, request: &Request) -> Result<(), Failure> {
        self.script.check(request)
    }

    fn run<'a>(
        &'a self,
        request: &'a Request,
        supervision: &'a Supervision,
        events: &'a mut dyn EventSink,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let mut reserved = match self.script.reserve_turn(self.step.as_deref(), request) {
                Ok(reserved) => reserved,
                Err(failure) => return Outcome::refused(request, failure),
            };
            let turn = &self.script.turns[reserved.index];
            let outcome = play::play(turn, request, supervision, events).await;
            let was_stopped = outcome.failure_kind() == Some(FailureKind::Stopped)
                && supervision.stop.is_requested();
            if !was_stopped {
                reserved.is_used = true;
                *self.used_turn.lock() = Some(reserved.index);
            }
            outcome
        })
    }
}

/// Called directly, it plays the turns of a step that has no name.
impl Agent for ScriptedAgent {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn reports_cost(&self) -> bool {
        true
    }

    fn can_be_confined(&self) -> bool {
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
        Box::pin(async move { self.in_step(None).run(request, supervision, events).await })
    }
}
