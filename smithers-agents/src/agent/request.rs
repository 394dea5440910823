//! What an agent is asked.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Failure, FailureKind, Meter, Tally};
use crate::limits::{AGENT_IDLE_TIMEOUT, AGENT_TIMEOUT};
use crate::process::{Env, Process};

/// One turn for an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// The name of the step that asks. Only the scripted agent uses it.
    pub step: Option<String>,
    /// The prompt, which is delivered byte for byte as text.
    pub prompt: String,
    /// The shape of the answer, from [`AnswerSchema::json`](crate::schema::AnswerSchema::json). Each vendor adapts it.
    pub schema: Option<Value>,
    /// The conversation that the turn belongs to.
    pub conversation: Conversation,
    /// How the agent works.
    pub settings: Settings,
}

/// Whether a turn starts a conversation or continues one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conversation {
    /// A fresh context.
    New {
        /// From [`Agent::new_conversation_id`](super::Agent::new_conversation_id). Without it the vendor chooses.
        id: Option<String>,
    },
    /// The context of earlier attempts.
    Continue {
        /// The conversation.
        id: String,
        /// [`Meter::tally`] as its latest attempt left it. Without it, earlier spend would be counted again.
        tally: Tally,
    },
}

impl Default for Conversation {
    fn default() -> Self {
        Self::New { id: None }
    }
}

impl Conversation {
    /// The id, if it is known in advance.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::New { id } => id.as_deref(),
            Self::Continue { id, .. } => Some(id),
        }
    }

    pub(crate) fn continued_id(&self) -> Option<&str> {
        self.id().filter(|_| matches!(self, Self::Continue { .. }))
    }

    /// The spend of an attempt in this conversation before it has used anything.
    pub fn meter(&self) -> Meter {
        match self {
            Self::New { .. } => Meter::default(),
            Self::Continue { tally, .. } => Meter { tally: *tally, ..Meter::default() },
        }
    }
}

/// How an agent works. A vendor refuses what it cannot honour; each vendor's page says what that is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The model, if not the vendor's default.
    pub model: Option<String>,
    /// The only tools it has, all of them approved: names, or patterns such as `Bash(cargo *)` and `mcp__server`.
    /// `None` lets it read and edit files in its directory, and an empty list gives it no tools.
    pub allowed_tools: Option<Vec<String>>,
    /// Tools or patterns that it may not use, even if they are allowed.
    pub disallowed_tools: Vec<String>,
    /// Lets it read and not write. Unlike `allowed_tools`, every built-in vendor can honour this.
    pub read_only: bool,
    /// Turns off every permission check and sandbox.
    pub dangerously_skip_permissions: bool,
    /// Instructions added to the vendor's own.
    pub system_prompt: Option<String>,
    /// The most model calls that it may make.
    pub max_turns: Option<u32>,
    /// MCP servers, as JSON or as the path of a JSON file, which may be relative to `dir`.
    pub mcp_config: Option<String>,
    /// Its directory, if not this process's.
    pub dir: Option<PathBuf>,
    /// Changes to its environment, including the `PATH` on which the CLI is found.
    pub env: Env,
    /// How long the attempt may take. The default is [`AGENT_TIMEOUT`].
    pub timeout: Duration,
    /// How long it may print nothing. The default is [`AGENT_IDLE_TIMEOUT`].
    pub idle_timeout: Duration,
    /// What remains of a cost budget, in US dollars. The model call that crosses it is still paid for.
    pub max_cost_usd: Option<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: None,
            allowed_tools: None,
            disallowed_tools: Vec::new(),
            read_only: false,
            dangerously_skip_permissions: false,
            system_prompt: None,
            max_turns: None,
            mcp_config: None,
            dir: None,
            env: Env::default(),
            timeout: AGENT_TIMEOUT,
            idle_timeout: AGENT_IDLE_TIMEOUT,
            max_cost_usd: None,
        }
    }
}

impl Settings {
    /// A process for an agent's CLI with this directory, environment and these timeouts, which inherits `credentials`.
    pub fn process(&self, program: &str, credentials: &[&str]) -> Process {
        let mut process = Process::default().with_env(self.env.clone()).with_timeout(self.timeout);
        process.program = program.to_owned();
        process.dir = self.dir.clone();
        process.credentials = credentials.iter().map(|&variable| variable.to_owned()).collect();
        process.idle_timeout = Some(self.idle_timeout);
        process.end_daemons = true;
        process
    }
}

impl Request {
    /// A new conversation with the default settings.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }

    /// The part of [`Agent::check`](super::Agent::check) that holds for every vendor.
    pub fn check(&self) -> Result<(), Failure> {
        let settings = &self.settings;
        if self.prompt.trim().is_empty() {
            return Err(Failure::settings("the prompt is empty; give the agent something to do"));
        }
        if settings.max_turns == Some(0) {
            return Err(Failure::settings("`max_turns` is 0; make it 1 or more"));
        }
        if settings.read_only
            && (settings.allowed_tools.is_some() || settings.dangerously_skip_permissions)
        {
            return Err(Failure::settings(
                "`read_only` cannot be combined with `allowed_tools` or `dangerously_skip_permissions`; remove one",
            ));
        }
        if settings.max_cost_usd.is_some_and(|left| left.is_nan() || left <= 0.0) {
            return Err(Failure::new(
                FailureKind::Budget,
                "nothing is left of the cost budget; raise it to go on",
            ));
        }
        Ok(())
    }
}
