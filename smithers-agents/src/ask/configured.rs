//! Agents as values.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::agent::{Price, Settings};
use crate::limits::REPAIRS;
use crate::process::Env;
use crate::{Agent, ClaudeCode, CodexCli};
use smithers_context::withhold_credentials;

/// An agent with its settings and its fallbacks, for [`Ask`](crate::Ask). Each setting is the prop of the same name,
/// and applies to every alternative so far.
///
/// ```
/// use smithers_agents::{claude, codex};
///
/// let reviewer = claude().model("opus").or(codex()).read_only();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ConfiguredAgent(pub(super) Vec<Alternative>);

#[derive(Clone)]
pub(super) struct Alternative {
    pub vendor: Arc<dyn Agent>,
    pub settings: Settings,
    pub retries: Option<u32>,
    pub repairs: u32,
    pub price: Option<Price>,
}

impl fmt::Debug for Alternative {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.vendor.name()).field(&self.settings).finish()
    }
}

/// Claude Code with the default settings.
pub fn claude() -> ConfiguredAgent {
    ConfiguredAgent::new(ClaudeCode)
}

/// Codex with the default settings.
pub fn codex() -> ConfiguredAgent {
    ConfiguredAgent::new(CodexCli)
}

impl<A: Agent> From<A> for ConfiguredAgent {
    fn from(vendor: A) -> Self {
        Self::new(vendor)
    }
}

impl ConfiguredAgent {
    /// Any vendor, with the default settings. From now on, commands do not inherit its credentials.
    pub fn new(vendor: impl Agent) -> Self {
        withhold_credentials(vendor.credential_variables());
        let (vendor, settings) = (Arc::new(vendor), Settings::default());
        Self(vec![Alternative { vendor, settings, retries: None, repairs: REPAIRS, price: None }])
    }

    /// Falls back to `other` on a usage limit, a missing CLI, login or credit, or when its retries have not helped.
    ///
    /// The step waits only when every alternative that is left is limited.
    pub fn or(mut self, other: impl Into<Self>) -> Self {
        self.0.extend(other.into().0);
        self
    }

    /// Sets the model.
    pub fn model(self, model: impl Into<String>) -> Self {
        self.set(Some(model.into()), |to| &mut to.settings.model)
    }

    /// Gives it only these tools, all of them approved.
    pub fn allowed_tools(self, tools: impl Into<Tools>) -> Self {
        self.set(Some(tools.into().0), |to| &mut to.settings.allowed_tools)
    }

    /// Adds to the tools that it may not use.
    pub fn disallowed_tools(mut self, tools: impl Into<Tools>) -> Self {
        let Tools(tools) = tools.into();
        self.0.iter_mut().for_each(|to| to.settings.disallowed_tools.extend(tools.clone()));
        self
    }

    /// Lets it read and not write.
    pub fn read_only(self) -> Self {
        self.set(true, |to| &mut to.settings.read_only)
    }

    /// Turns off every permission check and sandbox.
    pub fn dangerously_skip_permissions(self) -> Self {
        self.set(true, |to| &mut to.settings.dangerously_skip_permissions)
    }

    /// Sets the instructions that are added to the vendor's own.
    pub fn system_prompt(self, text: impl Into<String>) -> Self {
        self.set(Some(text.into()), |to| &mut to.settings.system_prompt)
    }

    /// Limits the model calls in one attempt.
    pub fn max_turns(self, turns: u32) -> Self {
        self.set(Some(turns), |to| &mut to.settings.max_turns)
    }

    /// Sets its MCP servers, as JSON or as the path of a JSON file.
    pub fn mcp_config(self, config: impl Into<String>) -> Self {
        self.set(Some(config.into()), |to| &mut to.settings.mcp_config)
    }

    /// Sets its directory, which may be relative to the step's [`use_dir`](crate::use_dir).
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        self.set(Some(dir.into()), |to| &mut to.settings.dir)
    }

    /// Adds to the changes to its environment.
    pub fn env(mut self, env: impl Into<Env>) -> Self {
        let env = env.into();
        for Alternative { settings, .. } in &mut self.0 {
            settings.env = std::mem::take(&mut settings.env).then(&env);
        }
        self
    }

    /// Limits how long one attempt may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set(timeout, |to| &mut to.settings.timeout)
    }

    /// Limits how long it may print nothing.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        self.set(timeout, |to| &mut to.settings.idle_timeout)
    }

    /// Sets how often it is tried again after failures that usually pass. Without it, an outage is waited out.
    pub fn retries(self, retries: u32) -> Self {
        self.set(Some(retries), |to| &mut to.retries)
    }

    /// Sets how often it is asked to correct an answer that cannot be used.
    pub fn repairs(self, repairs: u32) -> Self {
        self.set(repairs, |to| &mut to.repairs)
    }

    /// Gives its rates, so that an agent which reports no cost has one, and can work under a cost budget.
    ///
    /// For an agent that does report its cost, they are used only to estimate an attempt that was killed.
    pub fn price(self, price: Price) -> Self {
        self.set(Some(price), |to| &mut to.price)
    }

    fn set<V: Clone>(mut self, value: V, field: fn(&mut Alternative) -> &mut V) -> Self {
        self.0.iter_mut().for_each(|alternative| *field(alternative) = value.clone());
        self
    }

    pub(super) fn maybe<V>(self, prop: Option<V>, set: fn(Self, V) -> Self) -> Self {
        prop.into_iter().fold(self, set)
    }
}

/// Names of tools, or patterns such as `Bash(cargo *)`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tools(Vec<String>);

// Not generic over the item, so that `[]` needs no annotation.
impl<const N: usize> From<[&str; N]> for Tools {
    fn from(tools: [&str; N]) -> Self {
        tools.as_slice().into()
    }
}

impl<S: AsRef<str>> From<&[S]> for Tools {
    fn from(tools: &[S]) -> Self {
        Self(tools.iter().map(|tool| tool.as_ref().to_owned()).collect())
    }
}

impl<S: AsRef<str>> From<Vec<S>> for Tools {
    fn from(tools: Vec<S>) -> Self {
        tools.as_slice().into()
    }
}
