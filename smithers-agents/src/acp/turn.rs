//! The messages and tool calls of one attempt, put together from the agent's updates.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::access::{Access, Action};
use super::vendor::{Dialect, Vendor};
use crate::agent::{Denial, Entry, Failure, FailureKind, Progress};
use crate::json::{items, text};
use crate::limits::{ACP_MAX_MESSAGE_BYTES, ACP_MAX_TOOL_CALLS};
use crate::process::Secrets;

pub(super) struct Turn {
    name: String,
    vendor: &'static Vendor,
    pub access: Access,
    secrets: Secrets,
    /// What the agent has said since its last tool call.
    message: String,
    message_id: String,
    open_calls: HashMap<String, Call>,
    pub denied: Vec<Denial>,
    /// Whether a call has been refused since the latest prompt.
    pub was_refused: bool,
}

/// A tool call, of which each update may tell a part.
#[derive(Default)]
pub(super) struct Call {
    kind: String,
    title: String,
    input: Map<String, Value>,
    paths: Vec<String>,
    has_asked: bool,
    is_announced: bool,
}

impl Turn {
    pub fn new(name: &str, vendor: &'static Vendor, access: Access, secrets: Secrets) -> Self {
        Self {
            name: name.to_owned(),
            vendor,
            access,
            secrets,
            message: String::new(),
            message_id: String::new(),
            open_calls: HashMap::new(),
            denied: Vec::new(),
            was_refused: false,
        }
    }

    pub fn on_update(&mut self, update: &Value, progress: &mut Progress) {
        match text(&update["sessionUpdate"]) {
            "agent_message_chunk" if !self.vendor.logs_messages => self.on_chunk(update, progress),
            "tool_call" => {
                self.end_message(progress);
                self.on_call(update, progress);
            }
            "tool_call_update" => self.on_call(update, progress),
            _ => {}
        }
    }

    fn on_chunk(&mut self, update: &Value, progress: &mut Progress) {
        if update["_meta"]["reset"] == true {
            // Gemini CLI repeats a reply whose stream was cut.
            self.message.clear();
        }
        let id = text(&update["messageId"]);
        if id != self.message_id {
            self.end_message(progress);
            id.clone_into(&mut self.message_id);
        }
        self.message.push_str(text(&update["content"]["text"]));
        if self.message.len() > ACP_MAX_MESSAGE_BYTES {
            self.message.clear();
            let limit = ACP_MAX_MESSAGE_BYTES >> 20;
            self.abandon(&format!("sent a message of more than {limit} MiB"), progress);
        }
    }

    /// Puts the message so far in the transcript, and gives it.
    pub fn end_message(&mut self, progress: &mut Progress) -> String {
        // The redaction of the stream misses a secret that was split between two chunks.
        let message = self.secrets.redact(&std::mem::take(&mut self.message));
        if !message.trim().is_empty() {
            progress.entry(Entry::Text { text: message.clone() });
        }
        message
    }

    fn on_call(&mut self, update: &Value, progress: &mut Progress) {
        let id = text(&update["toolCallId"]);
        let mut call = self.take_call(id, update);
        let status = text(&update["status"]);
        if matches!(status, "in_progress" | "completed" | "failed") {
            self.announce(id, &mut call, progress);
        }
        if !matches!(status, "completed" | "failed") {
            return self.keep_call(id, call, progress);
        }
        let is_error = status == "failed";
        progress.entry(Entry::ToolResult { id: id.to_owned(), text: output_of(update), is_error });
        if !is_error && !call.has_asked && self.access.is_exceeded_by(&call.action(self.vendor)) {
            progress.abandon(Failure::settings(format!(
                "{} used {} ({}) without asking, which this step does not allow, and was stopped; \
                 set it up to ask first, or allow that in `allowed_tools`",
                self.name,
                call.tool(),
                call.title,
            )));
        }
    }

    /// Answers a `session/request_permission`.
    pub fn on_request(
        &mut self,
        params: &Value,
        dialect: &dyn Dialect,
        progress: &mut Progress,
    ) -> Value {
        let id = text(&params["toolCall"]["toolCallId"]);
        let mut call = self.take_call(id, &params["toolCall"]);
        call.has_asked = true;
        self.announce(id, &mut call, progress);

        // An `allow_always` could change the user's own settings, so it is never chosen.
        let option = |kind: &str| {
            let found = items(&params["options"]).iter().find(|option| option["kind"] == kind)?;
            Some(json!({"outcome": "selected", "optionId": found["optionId"]}))
        };
        let action = call.action(self.vendor);
        let decision = self.access.permit(&action).and_then(|()| {
            if action.command.is_some_and(|line| dialect.denies_command(line)) {
                return Err("A rule in your own settings denies it.".to_owned());
            }
            option("allow_once").ok_or("It offered no way to permit the call just once.".to_owned())
        });
        let outcome = match decision {
            Ok(outcome) => outcome,
            Err(remedy) => {
                self.was_refused = true;
                self.list_denial(&call, remedy);
                option("reject_once").unwrap_or(json!({"outcome": "cancelled"}))
            }
        };
        self.keep_call(id, call, progress);
        json!({"outcome": outcome})
    }

    /// Decides on a call that a hook holds back. An error says how to permit it.
    pub fn on_hook(&mut self, call: &Call) -> Result<(), String> {
        let verdict = self.access.permit(&call.action(self.vendor));
        if let Err(remedy) = &verdict {
            self.list_denial(call, remedy.clone());
        }
        verdict
    }

    fn list_denial(&mut self, call: &Call, remedy: String) {
        if self.denied.len() < ACP_MAX_TOOL_CALLS {
            self.denied.push(Denial::new(call.tool(), call.input(self.vendor), remedy));
        }
    }

    /// The call with this id, brought up to date.
    fn take_call(&mut self, id: &str, update: &Value) -> Call {
        let mut call = self.open_calls.remove(id).unwrap_or_default();
        // A later kind describes a question about the call, such as whether it may leave `dir`.
        if matches!(call.kind.as_str(), "" | "other")
            && let Some(kind) = update["kind"].as_str()
        {
            kind.clone_into(&mut call.kind);
        }
        if let Some(title) = update["title"].as_str() {
            title.clone_into(&mut call.title);
        }
        if let Some(input) = update["rawInput"].as_object() {
            call.input.extend(input.clone());
        }
        for place in items(&update["locations"]).iter().chain(items(&update["content"])) {
            if let Some(path) = place["path"].as_str() {
                call.paths.push(path.to_owned());
            }
        }
        call.paths.sort_unstable();
        call.paths.dedup();
        call
    }

    fn keep_call(&mut self, id: &str, call: Call, progress: &mut Progress) {
        if self.open_calls.len() >= ACP_MAX_TOOL_CALLS {
            let cause = format!("left more than {ACP_MAX_TOOL_CALLS} tool calls unfinished");
            return self.abandon(&cause, progress);
        }
        self.open_calls.insert(id.to_owned(), call);
    }

    /// Puts the call in the transcript. That waits until it asks or runs, when its input is known.
    fn announce(&mut self, id: &str, call: &mut Call, progress: &mut Progress) {
        if !call.is_announced {
            call.is_announced = true;
            self.end_message(progress);
            let name = call.tool().to_owned();
            let input = call.input(self.vendor);
            progress.entry(Entry::ToolCall { id: id.to_owned(), name, input });
        }
    }

    fn abandon(&self, cause: &str, progress: &mut Progress) {
        progress.abandon(Failure::new(FailureKind::Other, format!("{} {cause}", self.name)));
    }
}

impl Call {
    pub fn new(kind: &str, title: &str, input: Map<String, Value>, paths: Vec<String>) -> Self {
        Self { kind: kind.to_owned(), title: title.to_owned(), input, paths, ..Self::default() }
    }

    fn tool(&self) -> &str {
        match self.kind.as_str() {
            "read" => "Read",
            "search" => "Search",
            "edit" | "delete" | "move" => "Edit",
            "execute" => "Bash",
            "fetch" => "WebFetch",
            _ if self.title.is_empty() => "a tool",
            _ => &self.title,
        }
    }

    fn command(&self, vendor: &Vendor) -> Option<&str> {
        if vendor.titles_are_commands && self.kind == "execute" {
            return Some(&self.title);
        }
        self.input.get("command")?.as_str()
    }

    fn action(&self, vendor: &Vendor) -> Action<'_> {
        Action { kind: &self.kind, paths: &self.paths, command: self.command(vendor) }
    }

    /// Its arguments, or what is known of them if the agent does not send any.
    fn input(&self, vendor: &Vendor) -> Value {
        if !self.input.is_empty() {
            return Value::Object(self.input.clone());
        }
        match self.command(vendor) {
            Some(command) => json!({"command": command}),
            None => json!({"title": self.title, "paths": self.paths}),
        }
    }
}

fn output_of(update: &Value) -> String {
    let mut texts = Vec::new();
    for block in items(&update["content"]) {
        texts.extend(block["content"]["text"].as_str());
    }
    if texts.is_empty() {
        let raw = &update["rawOutput"];
        texts.extend([raw, &raw["content"], &raw["message"]].into_iter().filter_map(Value::as_str));
    }
    texts.join("\n")
}
