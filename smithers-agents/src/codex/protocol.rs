//! Reading the output of `codex exec --json`.

use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::errors::{failure, kind_of, reset_time};
use super::rollout::{self, Rollout};
use crate::agent::{Entry, Failure, FailureKind, Progress, Protocol, Reply, Settings};
use crate::json::{self, text};
use crate::limits::LOGIN_ATTEMPTS;

#[derive(Default)]
pub(crate) struct CodexProtocol {
    home: Option<PathBuf>,
    time_zone: Option<String>,
    rollout: Option<Rollout>,
    /// Tool calls that were announced and have not ended.
    open_calls: Vec<String>,
    last_message: String,
    refused_logins: u64,
}

impl Protocol for CodexProtocol {
    fn line(&mut self, line: &str, progress: &mut Progress) {
        let Ok(line) = json::parse(line) else { return };
        match text(&line["type"]) {
            "thread.started" => {
                let thread = text(&line["thread_id"]);
                progress.conversation(thread);
                self.rollout = self.home.as_deref().map(|home| Rollout::new(home, thread));
            }
            "turn.started" => progress.result = None,
            "item.started" => self.on_item(&line["item"], false, progress),
            "item.completed" => self.on_item(&line["item"], true, progress),
            // Not fatal: these also report retries.
            "error" => {
                let message = text(&line["message"]);
                progress.notice(message);
                self.refused_logins = if kind_of(message) == FailureKind::Login {
                    self.refused_logins + 1
                } else {
                    0
                };
                if self.refused_logins >= LOGIN_ATTEMPTS {
                    progress
                        .abandon(failure(FailureKind::Login, "the API refused its credentials"));
                }
            }
            "turn.completed" => {
                self.rollout = None;
                progress.spend = progress.spend.reported(rollout::usage(&line["usage"]));
                progress.result = Some(Ok(Reply::new(std::mem::take(&mut self.last_message))));
            }
            "turn.failed" => {
                progress.result = Some(Err(self.classify(text(&line["error"]["message"]))));
            }
            _ => {}
        }
    }

    fn poll(&mut self, progress: &mut Progress) {
        if let Some(total) = self.rollout.as_mut().and_then(Rollout::new_total) {
            progress.spend = progress.spend.reported(total);
        }
    }

    fn classify_stderr(&self, stderr: &str) -> Option<Failure> {
        if stderr.contains("unexpected argument") {
            let message =
                format!("this `codex` is too old ({}). {}", stderr.trim(), self.install_hint());
            return Some(Failure::new(FailureKind::NotInstalled, message));
        }
        let cause = stderr.lines().find(|line| line.contains("no rollout found"))?;
        Some(failure(FailureKind::ConversationNotFound, cause))
    }

    fn install_hint(&self) -> &str {
        "Install it with `npm install -g @openai/codex`, then run `codex login`."
    }
}

impl CodexProtocol {
    pub fn new(settings: &Settings) -> Self {
        Self { home: super::home(settings), time_zone: settings.env.get("TZ"), ..Self::default() }
    }

    fn on_item(&mut self, item: &Value, is_complete: bool, progress: &mut Progress) {
        let kind = text(&item["type"]);
        let (name, input, output) = match kind {
            "agent_message" if is_complete => {
                text(&item["text"]).clone_into(&mut self.last_message);
                return progress.entry(Entry::Text { text: self.last_message.clone() });
            }
            "error" if is_complete => return progress.notice(text(&item["message"])),
            "command_execution" => (
                kind.into(),
                json!({"command": item["command"]}),
                text(&item["aggregated_output"]).into(),
            ),
            "file_change" => {
                (kind.into(), json!({"changes": item["changes"]}), text(&item["status"]).into())
            }
            "web_search" => (kind.into(), json!({"query": item["query"]}), String::new()),
            "mcp_tool_call" => (
                format!("mcp__{}__{}", text(&item["server"]), text(&item["tool"])),
                item["arguments"].clone(),
                json::content_text(&item["result"]["content"]) + text(&item["error"]["message"]),
            ),
            _ => return,
        };
        self.refused_logins = 0;
        let id = text(&item["id"]).to_owned();
        if !self.open_calls.contains(&id) {
            self.open_calls.push(id.clone());
            progress.entry(Entry::ToolCall { id: id.clone(), name, input });
        }
        if is_complete {
            self.open_calls.retain(|open| *open != id);
            progress.entry(Entry::ToolResult {
                id,
                text: output,
                is_error: matches!(text(&item["status"]), "failed" | "declined"),
            });
        }
    }

    fn classify(&self, message: &str) -> Failure {
        let mut failure = failure(kind_of(message), message);
        if failure.kind == FailureKind::UsageLimit {
            failure.is_model_limit = message.contains("usage limit for ");
            let zone =
                TimeZone::try_system_with_tz_env(self.time_zone.as_deref().map(str::as_bytes));
            failure.resets_at = reset_time(
                message,
                &Timestamp::now().to_zoned_datetime(zone.unwrap_or(TimeZone::UTC)),
            );
        }
        failure
    }
}
