//! Gemini CLI.

mod commands;
mod config;
mod policy;

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value;

use self::commands::CommandRules;
use self::config::Config;
use super::files::entries;
use super::generic::{usage_of_turn, without_cached_input};
use super::vendor::{Context, Dialect, Launched, Vendor};
use crate::agent::{Failure, Log, Progress, Usage, credentials};
use crate::json::{count, text};

pub(super) const NAME: &str = "gemini";
const API_KEY: &str = "GEMINI_API_KEY";
/// Stands in a flag's list, so that it replaces the user's list and allows nothing.
const NOTHING: &str = "smithers-none";
/// How much of a session's id is in the name of its log.
const ID_CHARS_IN_FILE_NAME: usize = 8;

pub(super) static VENDOR: Vendor = Vendor {
    is_known: true,
    honoured: &["disallowed_tools", "read_only"],
    // It also takes `GOOGLE_API_KEY`, which users' own programs often need.
    credentials: credentials![API_KEY],
    preferred_to_login: &[],
    has_session_options: false,
    titles_are_commands: true,
    logs_messages: false,
    project_files: &[".gemini/settings.json"],
    instruction_files: &[&["GEMINI.md"]],
    install_hint: "Install it with `npm install -g @google/gemini-cli`, then run `gemini` to log in.",
    login_hint: "Run `gemini` to log in, or set GEMINI_API_KEY to a valid key.",
    launch,
};

fn launch(context: &mut Context) -> Launched {
    let Context { settings, access, process, scratch, warnings, .. } = context;
    let config = Config::load(&settings.env, &access.dir)?;
    config.check(access, warnings)?;

    let args = &mut process.args;
    args.push(format!("--allowed-tools={NOTHING}"));
    args.push(format!("--allowed-mcp-server-names={NOTHING}"));
    let commands = policy::prepare(&config, access, args, scratch)?;
    if let Some(model) = &settings.model {
        args.push(format!("--model={model}"));
    }

    // Without trust it would drop the project's instructions and guards, in every new worktree too.
    let mut env = process.env.clone().set(config::TRUST, config.is_trusted.to_string());
    if !access.skips_checks {
        // Its file tools would reach these folders. A `.env` file could set a variable that is unset.
        env = env.set("GEMINI_CLI_IDE_WORKSPACE_PATH", "");
    }
    if let Some(method) = config.implied_login(&settings.env) {
        // Otherwise it starts a conversation with the key, and then refuses to continue it.
        env = env.set("GEMINI_CLI_AUTH_OVERRIDE", method);
    }
    process.env = env;
    Ok(Box::new(Gemini {
        commands,
        projects: config.home.join("tmp"),
        file_suffix: None,
        logs: Vec::new(),
        replies: HashMap::new(),
    }))
}

/// Follows the session's log, since the protocol gives usage only for a turn that ends well.
struct Gemini {
    commands: CommandRules,
    projects: PathBuf,
    file_suffix: Option<String>,
    logs: Vec<Log>,
    /// The usage of each reply. A reply is logged again whenever one of its tool calls changes.
    replies: HashMap<String, Usage>,
}

impl Dialect for Gemini {
    fn on_session(&mut self, id: &str, _progress: &mut Progress) -> Result<(), Failure> {
        let start: String = id.chars().take(ID_CHARS_IN_FILE_NAME).collect();
        self.file_suffix = Some(format!("-{start}.jsonl"));
        Ok(())
    }

    fn on_result(&mut self, result: &Value, progress: &mut Progress) {
        self.poll(progress);
        // It works on without a log, as when its folder cannot be written to.
        if self.replies.is_empty() {
            progress.spend = progress.spend.seen(usage_of_turn(result));
        }
    }

    fn denies_command(&self, line: &str) -> bool {
        self.commands.deny(line)
    }

    fn poll(&mut self, progress: &mut Progress) {
        if self.logs.is_empty() {
            self.find_logs();
        }
        let mut has_changed = false;
        for log in &mut self.logs {
            while let Some(record) = log.next_record(&["\"tokens\""]) {
                let Some(tokens) = record.get("tokens").filter(|it| it.is_object()) else {
                    continue;
                };
                let sum = |a: &str, b: &str| count(&tokens[a]).saturating_add(count(&tokens[b]));
                let usage = without_cached_input(Usage {
                    input_tokens: sum("input", "tool"),
                    output_tokens: sum("output", "thoughts"),
                    cache_read_tokens: count(&tokens["cached"]),
                    ..Usage::default()
                });
                self.replies.insert(text(&record["id"]).to_owned(), usage);
                has_changed = true;
            }
        }
        if has_changed {
            let total = self.replies.values().fold(Usage::default(), |sum, &usage| sum + usage);
            progress.spend = progress.spend.reported(total);
        }
    }
}

impl Gemini {
    /// A session that has been loaded again may have more than one.
    fn find_logs(&mut self) {
        let Some(suffix) = &self.file_suffix else { return };
        for project in entries(&self.projects) {
            for path in entries(&project.join("chats")) {
                if path.to_string_lossy().ends_with(suffix) {
                    self.logs.push(Log::new(path));
                }
            }
        }
    }
}
