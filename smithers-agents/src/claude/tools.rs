//! Which tools Claude Code gets, and checking that it got them.

use serde_json::Value;

use crate::agent::{Failure, Settings};
use crate::json;
use crate::limits::{CLAUDE_DEFAULT_TOOLS, CLAUDE_READ_ONLY_TOOLS};

const MCP_PREFIX: &str = "mcp__";
/// Tools that may be disallowed without having been allowed. The CLI says nothing about a
/// misspelt deny rule.
const WELL_KNOWN: &[&str] = &[
    "Agent",
    "Bash",
    "Edit",
    "Glob",
    "Grep",
    "NotebookEdit",
    "PowerShell",
    "Read",
    "Skill",
    "Task",
    "TodoWrite",
    "WebFetch",
    "WebSearch",
    "Write",
];
/// The tools that need approval for each call. A pattern can only approve, so one for any other
/// tool would restrict nothing.
const APPROVED_BY_PATTERN: &[&str] =
    &["Bash", "Edit", "NotebookEdit", "PowerShell", "WebFetch", "Write"];

/// What has refused a call, where that is not the lack of an approval.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refuser {
    Hook,
    DenyRule,
}

#[derive(Default)]
pub(super) struct ToolRules {
    /// The allowed tools and patterns. `None` is every tool.
    rules: Option<Vec<String>>,
    disallowed: Vec<String>,
    skip_permissions: bool,
    /// The deny rules of settings files, which may name tools of other versions.
    denied_by_settings: Vec<String>,
    /// The ask rules of settings files, which deny what `rules` would approve.
    pub ask_rules: Vec<String>,
    /// Whether the settings name an agent for the main thread, which may have fewer tools.
    has_own_agent: bool,
}

impl ToolRules {
    pub fn new(settings: &Settings) -> Result<Self, Failure> {
        let skip_permissions = settings.dangerously_skip_permissions;
        let default =
            if settings.read_only { CLAUDE_READ_ONLY_TOOLS } else { CLAUDE_DEFAULT_TOOLS };
        let rules = match &settings.allowed_tools {
            Some(rules) => Some(rules.clone()),
            None if skip_permissions => None,
            None => Some(default.iter().map(|&tool| tool.to_owned()).collect()),
        };
        let disallowed = settings.disallowed_tools.clone();
        let tools = Self { rules, disallowed, skip_permissions, ..Self::default() };
        tools.check(settings.mcp_config.is_some()).map_err(Failure::settings)?;
        Ok(tools)
    }

    /// Refuses rules that the CLI would ignore without a word.
    fn check(&self, has_mcp_config: bool) -> Result<(), String> {
        for rule in self.allowed().chain(self.disallowed()) {
            if !is_well_formed(rule) {
                return Err(format!(
                    "`{rule}` is not a tool; write one to an item, such as `Read`, \
                     `Bash(cargo *)` or `mcp__server__tool`"
                ));
            }
        }
        for name in self.disallowed().map(tool_of) {
            let is_allowed = self.allowed().any(|rule| tool_of(rule) == name);
            if !is_allowed && !is_mcp(name) && !WELL_KNOWN.contains(&name) {
                return Err(format!(
                    "`disallowed_tools` names `{name}`, which is not one of the agent's tools; \
                     check its spelling"
                ));
            }
        }
        for rule in self.disallowed() {
            if let Some(("Glob" | "Grep", pattern)) = rule.split_once('(') {
                return Err(format!(
                    "Claude Code ignores `{rule}`; disallow `Read({pattern}`, which searches obey"
                ));
            }
        }
        for rule in self.allowed() {
            let tool = tool_of(rule);
            if tool != rule && !APPROVED_BY_PATTERN.contains(&tool) {
                return Err(format!(
                    "`{rule}` would restrict nothing, as Claude Code uses {tool} without approval; \
                     allow `{tool}`, and narrow it with `disallowed_tools` or `dir`"
                ));
            }
            if self.skip_permissions && (rule.contains('(') || is_mcp(rule)) {
                return Err(format!(
                    "the agent cannot be held to `{rule}` under `dangerously_skip_permissions`; \
                     remove one of them"
                ));
            }
        }
        match self.allowed().find(|rule| is_mcp(rule)) {
            Some(rule) if !has_mcp_config => Err(format!(
                "`allowed_tools` names `{rule}`, but there is no `mcp_config`; add one"
            )),
            None if has_mcp_config && self.rules.is_some() => {
                Err("no tool of `mcp_config` is allowed; add `mcp__<server>` to `allowed_tools`"
                    .to_owned())
            }
            _ => Ok(()),
        }
    }

    pub fn args(&self) -> Vec<String> {
        let mut args = vec![format!("--permission-mode={}", self.mode())];
        if self.rules.is_some() {
            // `--tools` restricts without approving, and `--allowedTools` approves without
            // restricting.
            let built_in: Vec<&str> =
                self.allowed().map(tool_of).filter(|name| !is_mcp(name)).collect();
            args.push(format!("--tools={}", built_in.join(",")));
            args.extend(self.allowed().map(|rule| format!("--allowedTools={}", spelt(rule))));
        }
        args.extend(self.disallowed().map(|rule| format!("--disallowedTools={}", spelt(rule))));
        args
    }

    fn mode(&self) -> &str {
        if self.skip_permissions { "bypassPermissions" } else { "dontAsk" }
    }

    pub fn has_shell(&self) -> bool {
        self.rules.is_none() || self.allowed().any(|rule| tool_of(rule) == "Bash")
    }

    /// Fails if any of the rules that the CLI has loaded comes from a settings file, and approves
    /// more of a tool than the step does.
    pub fn verify_rules(&self, loaded: &[Value]) -> Result<(), Failure> {
        for entry in loaded {
            let rule = json::text(&entry["rule"]);
            let source = json::text(&entry["source"]);
            let is_from_a_file =
                matches!(source, "userSettings" | "projectSettings" | "localSettings");
            let is_narrowed = self.allowed().any(|own| {
                (tool_of(own) == tool_of(rule) && own.contains('('))
                    || (is_mcp(own) && is_mcp(rule))
            });
            if entry["behavior"] == "allow"
                && entry["notInEffect"] != true
                && is_from_a_file
                && is_narrowed
            {
                return Err(Failure::settings(format!(
                    "this version of Claude Code adds the allow rule `{rule}` of your settings to \
                     `allowed_tools`; use another version, or make the step `isolated`"
                )));
            }
        }
        Ok(())
    }

    /// The CLI drops unknown tools and dead servers in silence; its `init` line shows what is left.
    pub fn verify(&self, init: &Value) -> Result<(), Failure> {
        if self.skip_permissions
            && init["permissionMode"].as_str().is_some_and(|it| it != self.mode())
        {
            return Err(Failure::settings(
                "Claude Code's settings forbid skipping permissions; replace \
                 `dangerously_skip_permissions` with `allowed_tools`",
            ));
        }
        let mut is_mcp_ready = true;
        for server in json::items(&init["mcp_servers"]) {
            match json::text(&server["status"]) {
                "connected" => {}
                "pending" => is_mcp_ready = false,
                status => {
                    let name = json::text(&server["name"]);
                    return Err(Failure::settings(format!(
                        "the MCP server `{name}` did not start (status: {status}); check its \
                         entry in `mcp_config`"
                    )));
                }
            }
        }
        let Some(offered) = init["tools"].as_array() else { return Ok(()) };
        let is_offered = |name: &str| offered.iter().any(|tool| covers(name, json::text(tool)));
        let is_withdrawn = |name: &str| {
            let mut denied = self.disallowed.iter().chain(&self.denied_by_settings);
            self.has_own_agent || denied.any(|rule| covers(rule, name))
        };
        let mut expected = self.allowed().map(tool_of).filter(|name| is_mcp_ready || !is_mcp(name));
        match expected.find(|name| !is_offered(name) && !is_withdrawn(name)) {
            Some(name) => Err(Failure::settings(format!(
                "`allowed_tools` names `{name}`, which Claude Code does not have; check its \
                 spelling"
            ))),
            None => Ok(()),
        }
    }

    /// Notes how settings files may take tools away, so that their absence is no error.
    pub fn expect_less(&mut self, deny_rules: Vec<String>, has_own_agent: bool) {
        self.denied_by_settings = deny_rules;
        self.has_own_agent = has_own_agent;
    }

    /// How to permit a call that was denied.
    pub fn remedy(&self, tool: &str, refuser: Option<Refuser>) -> String {
        if refuser == Some(Refuser::Hook) {
            return "A hook of yours blocked the call, which no prop overrides.".to_owned();
        }
        if self.allowed().any(|rule| rule == tool) {
            return format!(
                "{tool} is allowed, so the path is outside `dir` or protected, or a deny rule, \
                 an ask rule or a hook stopped the call."
            );
        }
        if refuser == Some(Refuser::DenyRule) {
            return "A deny rule, such as one in your settings or in `disallowed_tools`, forbids \
                    the call."
                .to_owned();
        }
        let mut remedy = format!(
            "To permit it, add \"{tool}\" or a pattern that matches the call to `allowed_tools`."
        );
        if self.ask_rules.iter().any(|rule| tool_of(rule) == tool) {
            remedy += " That will not help if an ask rule in your settings matches the call.";
        }
        remedy
    }

    fn disallowed(&self) -> impl Iterator<Item = &str> {
        self.disallowed.iter().map(String::as_str)
    }

    fn allowed(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().flatten().map(String::as_str)
    }
}

fn tool_of(rule: &str) -> &str {
    rule.split_once('(').map_or(rule, |(tool, _)| tool)
}

/// The CLI matches the paths of every tool that writes against rules for `Edit` alone.
fn spelt(rule: &str) -> String {
    match rule.split_once('(') {
        Some(("Write" | "NotebookEdit", pattern)) => format!("Edit({pattern}"),
        _ => rule.to_owned(),
    }
}

fn is_mcp(name: &str) -> bool {
    name.starts_with(MCP_PREFIX)
}

fn is_well_formed(rule: &str) -> bool {
    let name = tool_of(rule);
    if is_mcp(name) {
        return name == rule
            && name
                .trim_end_matches('*')
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    }
    name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric())
        && (name == rule || rule.ends_with(')'))
}

/// Whether `name`, which may be a whole MCP server or end in `*`, stands for `tool`.
fn covers(name: &str, tool: &str) -> bool {
    match name.strip_suffix('*') {
        Some(prefix) => tool.starts_with(prefix),
        None if is_mcp(name) => {
            tool.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
        }
        None => name == tool || [name, tool].iter().all(|alias| matches!(*alias, "Agent" | "Task")),
    }
}
