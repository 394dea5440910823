//! What the user's policies say about a command.
//!
//! Gemini CLI applies them itself, except to a command that it thinks risky, such as a build after
//! a build file has changed. It asks about that one even if a rule denies it, and the request looks
//! like any other. So each request is put to the rules here, and refused in case of doubt.

use regress::Regex;
use serde_json::Value;

use super::policy::Tier;
use crate::acp::access::SHELL_OPERATORS;
use crate::json::{count, items, text};

pub(super) const SHELL: &str = "run_shell_command";
/// How the command begins in the text that a rule's `argsPattern` is matched against.
const COMMAND_KEY: &str = "\0\"command\":";

pub(super) struct CommandRules {
    mode: &'static str,
    rules: Vec<Rule>,
}

struct Rule {
    rank: (Tier, u64),
    denies: bool,
    prefixes: Vec<String>,
    pattern: Option<Result<Regex, regress::Error>>,
}

impl CommandRules {
    pub fn new(mode: &'static str) -> Self {
        Self { mode, rules: Vec::new() }
    }

    /// Takes in one `[[rule]]` of a policy, if it is about the shell.
    pub fn add(&mut self, tier: Tier, rule: &Value) {
        let modes = strings(&rule["modes"]);
        let is_active = modes.is_empty() || modes.contains(&self.mode);
        let is_for_others = rule.get("mcpName").is_some() || rule.get("subagent").is_some();
        let names = strings(&rule["toolName"]);
        if !is_active || is_for_others || !(names.contains(&SHELL) || names.contains(&"*")) {
            return;
        }
        let pattern = match rule["commandRegex"].as_str() {
            Some(regex) => Some(Regex::new(&format!("{COMMAND_KEY}\"(?:{regex})"))),
            None => rule["argsPattern"].as_str().map(Regex::new),
        };
        self.rules.push(Rule {
            rank: (tier, count(&rule["priority"])),
            denies: rule["decision"] == "deny",
            prefixes: strings(&rule["commandPrefix"]).into_iter().map(str::to_owned).collect(),
            pattern,
        });
    }

    /// Whether the rules deny any command in the line. A pattern may also span several.
    pub fn deny(&self, line: &str) -> bool {
        let commands = line.split(SHELL_OPERATORS).map(str::trim);
        for command in commands.filter(|command| !command.is_empty()) {
            if verdict_denies(self.rules.iter(), command) {
                return true;
            }
        }
        verdict_denies(self.rules.iter().filter(|rule| rule.pattern.is_some()), line)
    }
}

/// Whether the highest of the rules that match is a denial, which also wins a tie.
fn verdict_denies<'a>(rules: impl Iterator<Item = &'a Rule>, command: &str) -> bool {
    let matching = rules.filter(|rule| rule.matches(command));
    matching.map(|rule| (rule.rank, rule.denies)).max().is_some_and(|(_, denies)| denies)
}

impl Rule {
    fn matches(&self, command: &str) -> bool {
        match &self.pattern {
            Some(Ok(pattern)) => {
                let arguments = format!("{{{COMMAND_KEY}{}\0}}", Value::from(command));
                pattern.find(&arguments).is_some()
            }
            Some(Err(_)) => self.denies,
            None if self.prefixes.is_empty() => true,
            None => {
                let words = spaced(command);
                // A denied command may stand behind a wrapper, such as `env` or `sh -c`.
                self.prefixes.iter().map(|prefix| spaced(prefix)).any(|prefix| {
                    if self.denies { words.contains(&prefix) } else { words.starts_with(&prefix) }
                })
            }
        }
    }
}

/// The words of a command without their quotes, with one space around each.
fn spaced(command: &str) -> String {
    let unquoted = command.replace(['"', '\''], "");
    format!(" {} ", Vec::from_iter(unquoted.split_whitespace()).join(" "))
}

/// A field that is one string or a list of them.
fn strings(field: &Value) -> Vec<&str> {
    match field.as_str() {
        Some(one) => vec![one],
        None => items(field).iter().map(text).collect(),
    }
}
