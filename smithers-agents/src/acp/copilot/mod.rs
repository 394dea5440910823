//! GitHub Copilot CLI.
//!
//! Over the protocol it reports an API error as a message from the model, and then a turn that
//! ended well. Its own log tells the two apart, so messages, errors and usage are read from there.

mod hook;

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use self::hook::Hook;
use super::access::{Tool, ToolNames};
use super::errors::ApiError;
use super::files::{entries, read_settings};
use super::generic::without_cached_input;
use super::turn::Turn;
use super::vendor::{Context, Dialect, Launched, Vendor};
use crate::agent::{Entry, Failure, FailureKind, Log, Progress, Usage, credentials};
use crate::json::{count, items, text};
use crate::limits::HOOK_POLL_INTERVAL;
use crate::process::Secrets;

pub(super) const NAME: &str = "copilot";
const TOKEN: &str = "COPILOT_GITHUB_TOKEN";
const SESSIONS: &str = "session-state";
/// The types of the records in its log that are read.
const RECORDS: &[&str] = &["assistant.message", "session.error", "session.usage_record"];
/// The files of its folder that would widen a step: saved approvals, and MCP servers.
const WIDENING_FILES: &[&str] = &["permissions-config.json", "mcp-config.json"];

pub(super) static VENDOR: Vendor = Vendor {
    is_known: true,
    honoured: &["disallowed_tools", "effort", "read_only"],
    // It also takes `GH_TOKEN` and `GITHUB_TOKEN`, which commands such as `gh` need too.
    credentials: credentials![
        TOKEN,
        "COPILOT_PROVIDER_API_KEY",
        "COPILOT_PROVIDER_BEARER_TOKEN",
        "COPILOT_PROVIDER_HEADERS",
    ],
    preferred_to_login: &[
        "COPILOT_PROVIDER_BEARER_TOKEN",
        "COPILOT_PROVIDER_API_KEY",
        TOKEN,
        "GH_TOKEN",
        "GITHUB_TOKEN",
    ],
    has_session_options: false,
    titles_are_commands: false,
    logs_messages: true,
    project_files: &[
        ".claude/settings.json",
        ".claude/settings.local.json",
        ".github/copilot",
        ".github/hooks",
    ],
    instruction_files: &[
        &["AGENTS.md"],
        &["CLAUDE.md"],
        &["GEMINI.md"],
        &[".github/copilot-instructions.md"],
    ],
    install_hint: "Install it with `npm install -g @github/copilot`, then run `copilot login`.",
    login_hint: "Run `copilot login`, or set COPILOT_GITHUB_TOKEN to a valid token.",
    launch,
};

const TOOLS: ToolNames = &[
    (Tool::Read, &["view"]),
    (Tool::Glob, &["glob"]),
    (Tool::Grep, &["grep", "rg"]),
    (Tool::Edit, &["create", "edit", "apply_patch"]),
    (Tool::Bash, &["bash", "list_bash", "read_bash", "stop_bash", "write_bash"]),
];

fn launch(context: &mut Context) -> Launched {
    let Context { settings, access, process, secrets, .. } = context;
    let args = &mut process.args;
    args.extend(["--no-ask-user", "--disable-builtin-mcps"].map(String::from));
    let (allowed, denied) = access.split(TOOLS);
    if !access.has_other_tools {
        // An empty list would mean every tool.
        let names = if allowed.is_empty() { "none".to_owned() } else { allowed.join(",") };
        args.push(format!("--available-tools={names}"));
    } else if !denied.is_empty() {
        args.push(format!("--excluded-tools={}", denied.join(",")));
    }
    let mut hook = None;
    if !access.skips_checks {
        args.push("--disallow-temp-dir".into());
        let user_home = settings.env.get("HOME").unwrap_or_else(|| "/".to_owned());
        let installed = Hook::install(user_home).map_err(unwritable)?;
        args.push(format!("--plugin-dir={}", installed.plugin_dir().display()));
        hook = Some(installed);
    }
    for server in project_servers(&access.dir) {
        args.push(format!("--disable-mcp-server={server}"));
    }
    if let Some(model) = &settings.model {
        args.push(format!("--model={model}"));
    }
    if let Some(effort) = &settings.effort {
        args.push(format!("--reasoning-effort={effort}"));
    }

    let Some(home) = settings.env.config_dir("COPILOT_HOME", ".copilot") else {
        return Err(Failure::settings("copilot needs HOME or COPILOT_HOME; set one in `env`"));
    };
    let home = access.dir.join(home);
    if access.has(Tool::Bash) && !access.skips_checks {
        check_sandbox(&home.join("settings.json"))?;
    }
    process.env = process.env.clone().remove("COPILOT_ALLOW_ALL");
    let mut mirror = None;
    if WIDENING_FILES.iter().any(|name| home.join(name).exists()) {
        let folder = mirror_of(&home).map_err(unwritable)?;
        process.env = process.env.clone().set("COPILOT_HOME", folder.path().to_string_lossy());
        mirror = Some(folder);
    }
    Ok(Box::new(Copilot {
        sessions: home.join(SESSIONS),
        secrets: Secrets::clone(secrets),
        log: None,
        total: Usage::default(),
        has_prompt: false,
        ending: None,
        hook,
        _mirror: mirror,
    }))
}

fn private_folder() -> io::Result<TempDir> {
    let owner_only = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("smithers-").permissions(owner_only).tempdir()
}

fn unwritable(error: io::Error) -> Failure {
    let message = format!("could not write temporary files for copilot: {error}");
    Failure::new(FailureKind::Other, message)
}

/// A request to leave the user's sandbox would be taken for one to run a command, and granted.
fn check_sandbox(path: &Path) -> Result<(), Failure> {
    let sandbox = &read_settings(path)?["sandbox"];
    if sandbox["enabled"] == true && sandbox["allowBypass"] != false {
        return Err(Failure::settings(format!(
            "copilot's commands could leave its sandbox with nobody to ask; set \
             `sandbox.allowBypass` to false in `{}`, or take `Bash` from the step",
            path.display()
        )));
    }
    Ok(())
}

/// The names of the MCP servers that a trusted project would have it start.
fn project_servers(dir: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for folder in dir.ancestors() {
        for file in [".mcp.json", ".github/mcp.json"] {
            // It cannot start the servers of a file that cannot be read.
            let config = read_settings(&folder.join(file)).unwrap_or_default();
            if let Some(servers) = config.get("mcpServers").unwrap_or(&config).as_object() {
                names.extend(servers.keys().cloned());
            }
        }
    }
    names
}

/// A folder with links to all that is in `home` but the widening files. No flag turns those off.
fn mirror_of(home: &Path) -> io::Result<TempDir> {
    std::fs::create_dir_all(home.join(SESSIONS))?;
    let mirror = private_folder()?;
    for path in entries(home) {
        let name = path.file_name().unwrap_or_default();
        if !WIDENING_FILES.iter().any(|widening| name == *widening) {
            symlink(&path, mirror.path().join(name))?;
        }
    }
    Ok(mirror)
}

struct Copilot {
    sessions: PathBuf,
    /// The log is not redacted as the process's output is.
    secrets: Secrets,
    log: Option<Log>,
    /// The usage of the whole conversation.
    total: Usage,
    /// Until it has one, the log holds only earlier attempts.
    has_prompt: bool,
    ending: Option<Result<String, ApiError>>,
    hook: Option<Hook>,
    _mirror: Option<TempDir>,
}

impl Dialect for Copilot {
    fn on_session(&mut self, id: &str, _progress: &mut Progress) -> Result<(), Failure> {
        self.log = Some(Log::new(self.sessions.join(id).join("events.jsonl")));
        Ok(())
    }

    fn on_prompt(&mut self, progress: &mut Progress) {
        self.poll(progress);
        self.has_prompt = true;
        self.ending = None;
    }

    fn poll(&mut self, progress: &mut Progress) {
        let before = self.total;
        while let Some(record) = self.log.as_mut().and_then(|log| log.next_record(RECORDS)) {
            self.on_record(&record, progress);
        }
        if self.total != before {
            progress.spend = progress.spend.reported(self.total);
        }
    }

    fn on_notification(&mut self, _method: &str, params: &Value, progress: &mut Progress) {
        // Before the prompt, updates replay the conversation.
        let has_used_tool = self.has_prompt && params["update"]["status"] == "completed";
        if has_used_tool && self.hook.as_ref().is_some_and(|hook| !hook.has_run) {
            progress.abandon(Failure::settings(
                "copilot did not run the hook that holds it to the step's tools, and was stopped; \
                 update it, or have its policy allow the hooks of plugins",
            ));
        }
    }

    fn answer_hook(&mut self, turn: &mut Turn, progress: &mut Progress) {
        if let Some(hook) = &mut self.hook
            && let Err(error) = hook.answer(turn, &self.secrets)
        {
            progress.abandon(unwritable(error));
        }
    }

    fn poll_interval(&self) -> Duration {
        HOOK_POLL_INTERVAL
    }

    fn logged_ending(&self) -> Option<Result<String, ApiError>> {
        self.ending.clone()
    }
}

impl Copilot {
    fn on_record(&mut self, record: &Value, progress: &mut Progress) {
        let data = &record["data"];
        let is_of_subagent = !record["agentId"].is_null() || !data["parentToolCallId"].is_null();
        match text(&record["type"]) {
            "session.usage_record" => {
                let counts = &data["usage"];
                self.total += without_cached_input(Usage {
                    input_tokens: count(&counts["inputTokens"]),
                    output_tokens: count(&counts["outputTokens"]),
                    cache_write_tokens: count(&counts["cacheWriteTokens"]),
                    cache_read_tokens: count(&counts["cacheReadTokens"]),
                    ..Usage::default()
                });
            }
            _ if !self.has_prompt || is_of_subagent => {}
            "assistant.message" => {
                let message = self.secrets.redact(text(&data["content"]));
                self.ending = None;
                if !message.trim().is_empty() {
                    progress.entry(Entry::Text { text: message.clone() });
                    if items(&data["toolRequests"]).is_empty() {
                        self.ending = Some(Ok(message));
                    }
                }
            }
            "session.error" => {
                let message = format!("{} ({})", text(&data["message"]), text(&data["errorType"]));
                let message = self.secrets.redact(&message);
                self.ending = Some(Err(ApiError { status: data["statusCode"].as_u64(), message }));
            }
            _ => {}
        }
    }
}
