//! What a step lets its agent do, and the answer to each request for permission.

use std::path::{Component, Path, PathBuf};

use crate::agent::{Checkout, Failure, Settings, record_paths};
use crate::process::AGENT_SETTINGS;

/// With one of these, a command can do more than the pattern that it matches suggests.
pub(super) const SHELL_OPERATORS: &[char] =
    &[';', '&', '|', '<', '>', '(', ')', '`', '$', '\n', '\r'];

/// A tool, as props name it. The vendors have one permission for `Edit` and `Write`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tool {
    Read,
    Glob,
    Grep,
    Edit,
    Bash,
}

const READING: [Tool; 3] = [Tool::Read, Tool::Glob, Tool::Grep];

/// A vendor's names for each tool.
pub(super) type ToolNames = &'static [(Tool, &'static [&'static str])];

/// What a tool call would do.
pub(super) struct Action<'a> {
    /// The protocol's word for it, such as `edit` or `execute`.
    pub kind: &'a str,
    pub paths: &'a [String],
    pub command: Option<&'a str>,
}

pub(super) struct Access {
    /// The agent's directory, with no links in it.
    pub dir: PathBuf,
    /// The files of the run's database.
    record: Vec<PathBuf>,
    tools: Vec<Tool>,
    /// The only commands that `Bash` may run. With none, it may run any.
    command_patterns: Vec<String>,
    pub skips_checks: bool,
    /// Whether it also has the tools that props cannot name.
    pub has_other_tools: bool,
}

impl Access {
    pub fn new(agent: &str, settings: &Settings) -> Result<Self, Failure> {
        let skips_checks = settings.dangerously_skip_permissions;
        let mut tools = Vec::new();
        let mut command_patterns = Vec::new();
        if let Some(rules) = &settings.allowed_tools {
            for rule in rules {
                match command_pattern(rule) {
                    Some(pattern) if !skips_checks => command_patterns.push(pattern),
                    _ => tools.push(tool_named(agent, "allowed_tools", rule)?),
                }
            }
            if tools.contains(&Tool::Bash) {
                command_patterns.clear();
            } else if !command_patterns.is_empty() {
                tools.push(Tool::Bash);
            }
        } else {
            tools.extend(READING);
            if !settings.read_only {
                tools.push(Tool::Edit);
            }
            if skips_checks {
                tools.push(Tool::Bash);
            }
        }
        for rule in &settings.disallowed_tools {
            let disallowed = tool_named(agent, "disallowed_tools", rule)?;
            tools.retain(|&tool| tool != disallowed);
        }

        let dir = Checkout::of(settings).dir;
        let record = record_paths(settings, &dir);
        let has_other_tools = skips_checks && settings.allowed_tools.is_none();
        Ok(Self { dir, record, tools, command_patterns, skips_checks, has_other_tools })
    }

    pub fn has(&self, tool: Tool) -> bool {
        self.tools.contains(&tool)
    }

    pub fn has_every_file_tool(&self) -> bool {
        READING.iter().all(|&tool| self.has(tool)) && self.has(Tool::Edit)
    }

    /// A vendor's names for the tools that the step has, and for those that it lacks.
    pub fn split(&self, names: ToolNames) -> (Vec<&'static str>, Vec<&'static str>) {
        let mut allowed = Vec::new();
        let mut denied = Vec::new();
        for &(tool, names) in names {
            let list = if self.has(tool) { &mut allowed } else { &mut denied };
            list.extend_from_slice(names);
        }
        (allowed, denied)
    }

    /// Whether to approve a call. An error is a sentence that says how to permit it.
    pub fn permit(&self, action: &Action) -> Result<(), String> {
        match action.kind {
            "read" | "search" if READING.iter().any(|&tool| self.has(tool)) => {
                self.check_paths(action.paths, false)
            }
            "read" | "search" => Err(remedy("Read")),
            "edit" | "delete" | "move" if !self.has(Tool::Edit) => Err(remedy("Edit")),
            "edit" | "delete" | "move" if action.paths.is_empty() && !self.skips_checks => {
                Err("It did not say which file it would change.".to_owned())
            }
            "edit" | "delete" | "move" => self.check_paths(action.paths, true),
            "execute" if self.has(Tool::Bash) && self.allows_command(action.command) => Ok(()),
            "execute" => Err("To permit it, add \"Bash\" or a pattern that matches the command \
                 to `allowed_tools`."
                .to_owned()),
            "think" => Ok(()),
            _ if self.has_other_tools => Ok(()),
            _ => Err("Only `dangerously_skip_permissions` permits it.".to_owned()),
        }
    }

    /// Whether a call that ran without a request has gone beyond the step.
    ///
    /// CLIs read their own notes and run commands such as `ls` unasked, and those do no harm.
    pub fn is_exceeded_by(&self, action: &Action) -> bool {
        match action.kind {
            "edit" | "delete" | "move" => {
                !self.has(Tool::Edit) || self.check_paths(action.paths, true).is_err()
            }
            "execute" => !self.has(Tool::Bash),
            "fetch" => !self.has_other_tools,
            _ => false,
        }
    }

    fn check_paths(&self, paths: &[String], is_write: bool) -> Result<(), String> {
        if self.skips_checks {
            return Ok(());
        }
        for path in paths {
            let Some(path) = resolve(&self.dir.join(path)).filter(|it| it.starts_with(&self.dir))
            else {
                return Err("The path is outside `dir`.".to_owned());
            };
            if is_write && self.is_protected(&path) {
                return Err("The path belongs to git, the run or an agent's settings.".to_owned());
            }
        }
        Ok(())
    }

    fn is_protected(&self, path: &Path) -> bool {
        let inside = path.strip_prefix(&self.dir).unwrap_or(path);
        // Some file systems ignore case.
        let inside = format!("/{}/", inside.to_string_lossy().to_lowercase());
        let is_within = |name: &&str| inside.contains(&format!("/{name}/"));
        AGENT_SETTINGS.iter().chain(&[".git"]).any(is_within)
            || self.record.iter().any(|file| path.starts_with(file))
    }

    fn allows_command(&self, command: Option<&str>) -> bool {
        if self.command_patterns.is_empty() {
            return true;
        }
        let Some(command) = command.map(str::trim) else { return false };
        let is_simple = !command.contains(SHELL_OPERATORS);
        let matches =
            |pattern: &String| pattern == command || (is_simple && fits(pattern, command));
        self.command_patterns.iter().any(matches)
    }
}

fn remedy(tool: &str) -> String {
    format!("To permit it, add \"{tool}\" to `allowed_tools`.")
}

fn tool_named(agent: &str, prop: &str, rule: &str) -> Result<Tool, Failure> {
    match rule {
        "Read" => Ok(Tool::Read),
        "Glob" => Ok(Tool::Glob),
        "Grep" => Ok(Tool::Grep),
        "Edit" | "Write" => Ok(Tool::Edit),
        "Bash" => Ok(Tool::Bash),
        _ => Err(Failure::settings(format!(
            "{agent} cannot honour `{rule}` in `{prop}`; write `Read`, `Glob`, `Grep`, `Edit`, \
             `Write` or `Bash`. A pattern such as `Bash(cargo *)` works only in `allowed_tools`, \
             and not under `dangerously_skip_permissions`"
        ))),
    }
}

/// The pattern of `Bash(cargo *)`, or of the same rule written `Bash(cargo:*)`.
fn command_pattern(rule: &str) -> Option<String> {
    let pattern = rule.strip_prefix("Bash(")?.strip_suffix(')')?.trim();
    match pattern.strip_suffix(":*") {
        Some(prefix) => Some(format!("{prefix} *")),
        None => Some(pattern.to_owned()),
    }
}

/// Whether `command` fits `pattern`, in which `*` stands for any text. A final ` *` also stands for
/// no arguments.
fn fits(pattern: &str, command: &str) -> bool {
    if pattern.strip_suffix(" *") == Some(command) {
        return true;
    }
    let Some((first, later)) = pattern.split_once('*') else { return pattern == command };
    let (middle, last) = later.rsplit_once('*').unwrap_or(("", later));
    let Some(mut rest) = command.strip_prefix(first) else { return false };
    for piece in middle.split('*') {
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

/// Where a write to `path` would land, with links followed. `None` if that cannot be told.
fn resolve(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let missing = path.strip_prefix(existing).ok()?;
    if missing.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    Some(existing.canonicalize().ok()?.join(missing))
}
