//! Which tools Claude Code gets, and checking that it got them.

use serde_json::Value;

use crate::agent::{Failure, Settings};
use crate::json;
use crate::limits::{CLAUDE_DEFAULT_TOOLS, CLAUDE_READ_ONLY_TOOLS};

const MCP_PREFIX: &str = "mcp__";
/// ToolRules that may be disallowed without having been allowed. The CLI says nothing about a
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

#[derive(Default)]
pub(super) struct ToolRules {
    /// The allowed tools and patterns. `None` is every tool.
    rules: Option<Vec<String>>,
    disallowed: Vec<String>,
    skip_permissions: bool,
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
        let tools = Self { rules, disallowed: settings.disallowed_tools.clone(), skip_permissions };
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
        for rule in self.allowed() {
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
        let mode: &[&str] = if self.skip_permissions {
            &["--permission-mode=bypassPermissions"]
        } else {
            &["--permission-mode=dontAsk", "--restricted"]
        };
        let mut args: Vec<String> = mode.iter().map(|&flag| flag.to_owned()).collect();
        if self.rules.is_some() {
            // `--tools` restricts without approving, and `--allowedTools` approves without
            // restricting.
            let built_in: Vec<&str> =
                self.allowed().map(tool_of).filter(|name| !is_mcp(name)).collect();
            args.push(format!("--tools={}", built_in.join(",")));
            args.extend(self.allowed().map(|rule| format!("--allowedTools={rule}")));
        }
        args.extend(self.disallowed().map(|rule| format!("--disallowedTools={rule}")));
        args
    }

    /// The CLI drops unknown tools and dead servers in silence; its `init` line shows what is left.
    pub fn verify(&self, init: &Value) -> Result<(), Failure> {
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
        let is_withdrawn = |name: &str| self.disallowed().any(|rule| covers(rule, name));
        let mut expected = self.allowed().map(tool_of).filter(|name| is_mcp_ready || !is_mcp(name));
        match expected.find(|name| !is_offered(name) && !is_withdrawn(name)) {
            Some(name) => Err(Failure::settings(format!(
                "`allowed_tools` names `{name}`, which Claude Code does not have; check its \
                 spelling"
            ))),
            None => Ok(()),
        }
    }

    /// Adds deny rules from settings files, which may name tools of other versions and so are not
    /// checked.
    pub fn also_disallow(&mut self, rules: Vec<String>) {
        self.disallowed.extend(rules);
    }

    /// How to permit a call that was denied.
    pub fn remedy(&self, tool: &str) -> String {
        if self.allowed().any(|rule| rule == tool) {
            format!(
                "{tool} is allowed, so the path is outside `dir` or protected, or a deny rule \
                 matches the call."
            )
        } else {
            format!(
                "To permit it, add \"{tool}\" or a pattern that matches the call to \
                 `allowed_tools`."
            )
        }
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
