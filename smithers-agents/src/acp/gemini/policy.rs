//! The policies that hold Gemini CLI to a step's tools.
//!
//! The rule with the highest priority decides a call. The step's denials come above all the user's
//! rules. Those are passed on as copies, in which nothing is allowed without asking Smithers.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::commands::{CommandRules, SHELL};
use super::config::Config;
use crate::acp::access::{Access, Tool, ToolNames};
use crate::acp::files::entries;
use crate::agent::{Failure, read_text};
use crate::json::{items, text, to_toml};
use crate::scratch::Scratch;

const TOP_PRIORITY: u32 = 999;
/// The priority at which the CLI itself allows the tools of `tools.core`.
const CORE_PRIORITY: u32 = 250;

const TOOLS: ToolNames = &[
    (Tool::Read, &["read_file", "read_many_files"]),
    (Tool::Glob, &["glob", "list_directory"]),
    (Tool::Grep, &["grep_search"]),
    (Tool::Edit, &["replace", "write_file"]),
    (Tool::Bash, &[SHELL, "list_background_processes", "read_background_output"]),
];
const OTHER_TOOLS: &[&str] = &[
    "activate_skill",
    "discovered_tool_*",
    "google_web_search",
    "save_memory",
    "update_topic",
    "web_fetch",
    "write_todos",
];
/// A subagent's tokens would go uncounted, and plan mode would change which rules apply.
const NEVER_OFFERED: &[&str] = &["invoke_agent", "enter_plan_mode", "exit_plan_mode", "mcp_*"];

/// Where a policy comes from. Each tier outranks those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    Extension,
    User,
    Admin,
}

/// Adds the policies of a step to `args`, and gives what the user's own say about commands.
pub(super) fn prepare(
    config: &Config,
    access: &Access,
    args: &mut Vec<String>,
    scratch: &mut Scratch,
) -> Result<CommandRules, Failure> {
    let mode = if access.skips_checks { "yolo" } else { "default" };
    args.push(format!("--approval-mode={mode}"));
    let mut commands = CommandRules::new(mode);
    // Of two rules with the same priority, the one that is loaded first wins.
    let own = json!({"rule": step_rules(config, access, &mut commands)});
    args.push(format!("--policy={}", write(&own, scratch)?));

    let mut user_paths = config.paths("/policyPaths")?;
    if user_paths.is_empty() {
        user_paths.push(config.home.join("policies"));
    }
    let extensions = entries(&config.home.join("extensions"));
    for (tier, paths) in [
        (Tier::Extension, extensions.iter().map(|folder| folder.join("policies")).collect()),
        (Tier::User, user_paths),
        (Tier::Admin, config.paths("/adminPolicyPaths")?),
    ] {
        for file in policy_files(paths) {
            let policy = read_unattended(&file)?;
            for rule in items(&policy["rule"]) {
                commands.add(tier, rule);
            }
            match tier {
                // The CLI loads these itself, and lets them allow nothing.
                Tier::Extension => {}
                Tier::User => args.push(format!("--policy={}", write(&policy, scratch)?)),
                Tier::Admin => args.push(format!("--admin-policy={}", write(&policy, scratch)?)),
            }
        }
    }
    Ok(commands)
}

fn step_rules(config: &Config, access: &Access, commands: &mut CommandRules) -> Vec<Value> {
    let (allowed, mut denied) = access.split(TOOLS);
    denied.extend(NEVER_OFFERED);
    if !access.has_other_tools {
        denied.extend(OTHER_TOOLS);
    }
    let mut rules = Vec::new();
    for tool in denied.into_iter().chain(config.list("/tools/confirmationRequired")) {
        rules.push(rule(tool, "deny", TOP_PRIORITY));
    }

    // The CLI would run these unasked. One that is listed with a command may run only that.
    for tool in items(config.value("/tools/core").unwrap_or(&Value::Null)).iter().map(text) {
        let (name, argument) = tool.split_once('(').unwrap_or((tool, ""));
        let mut ask = rule(name, "ask_user", CORE_PRIORITY + 1);
        if let Some(prefix) = argument.strip_suffix(')').filter(|_| name == SHELL) {
            ask["commandPrefix"] = prefix.into();
            commands.add(Tier::User, &rule(SHELL, "deny", CORE_PRIORITY - 1));
        }
        if allowed.contains(&name) {
            commands.add(Tier::User, &ask);
            rules.push(ask);
        }
    }
    rules
}

fn rule(tool: &str, decision: &str, priority: u32) -> Value {
    json!({"toolName": tool, "decision": decision, "priority": priority})
}

/// A user's policy as it holds with nobody there: what it asks about is denied, what it allows is
/// left to the step, and its rules for runs without a terminal apply.
fn read_unattended(file: &Path) -> Result<Value, Failure> {
    let contents = read_text(file)?.unwrap_or_default();
    let mut policy: Value = toml::from_str(&contents).map_err(|error: toml::de::Error| {
        let cause = error.message();
        Failure::settings(format!("`{}` is not valid TOML ({cause}); correct it", file.display()))
    })?;
    let rules = policy.get_mut("rule").and_then(Value::as_array_mut);
    for rule in rules.into_iter().flatten().filter_map(Value::as_object_mut) {
        if rule.get("interactive") == Some(&Value::Bool(false)) {
            rule.remove("interactive");
        }
        if let Some(decision) = rule.get_mut("decision") {
            *decision = if decision == "allow" { "ask_user" } else { "deny" }.into();
        }
    }
    Ok(policy)
}

fn policy_files(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            files.extend(entries(&path));
        } else {
            files.push(path);
        }
    }
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files
}

fn write(policy: &Value, scratch: &mut Scratch) -> Result<String, Failure> {
    let mut contents = String::new();
    for (key, value) in policy.as_object().into_iter().flatten() {
        contents.push_str(&format!("{} = {}\n", Value::from(key.as_str()), to_toml(value)));
    }
    let path = scratch.file(".toml", &contents)?;
    if path.contains(',') {
        // The CLI would split the path there, and go on without the policy.
        return Err(Failure::settings("gemini cannot work with a comma in TMPDIR; use another"));
    }
    Ok(path)
}
