//! The client's side of the protocol: JSON-RPC, one message to a line, one request at a time.

use std::time::Duration;

use serde_json::{Value, json};

use super::errors::{ApiError, kind_of};
use super::prompt;
use super::turn::Turn;
use super::vendor::{Dialect, Vendor};
use crate::agent::{Failure, FailureKind, Progress, Protocol, Reply, Request};
use crate::json::{self, items, text};
use crate::limits::ACP_PROMPTS_AFTER_DENIALS;

const VERSION: u64 = 1;
const METHOD_NOT_FOUND: i64 = -32601;

/// The request that awaits its response.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Initializing,
    Opening,
    /// The prop of this name is being set.
    Configuring(&'static str),
    Prompting,
    /// The turn has ended, and the agent's log will say how.
    AwaitingLog,
    Ended,
}

/// A prop that is set as an option of the session.
struct SessionOption<'a> {
    prop: &'static str,
    category: &'static str,
    value: &'a str,
}

pub(super) struct Client<'a> {
    name: &'a str,
    vendor: &'static Vendor,
    request: &'a Request,
    /// The first prompt, until it is sent.
    task: String,
    dialect: Box<dyn Dialect>,
    turn: Turn,
    warnings: Vec<String>,
    stage: Stage,
    request_id: u64,
    session: String,
    /// Those that are yet to be set, last first.
    options: Vec<SessionOption<'a>>,
    prompts: u32,
    was_silent: bool,
}

/// The first request, which is written as the process starts.
pub(super) fn first_line() -> String {
    let client = json!({"name": "smithers", "version": env!("CARGO_PKG_VERSION")});
    let params =
        json!({"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client});
    format!("{}\n", request_message(0, "initialize", params))
}

fn request_message(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

impl Protocol for Client<'_> {
    fn line(&mut self, line: &str, progress: &mut Progress) {
        let Ok(message) = json::parse(line) else { return };
        let is_open = !matches!(self.stage, Stage::AwaitingLog | Stage::Ended);
        match (message["method"].as_str(), message.get("id")) {
            (Some(method), None) => self.on_notification(method, &message["params"], progress),
            (Some(method), Some(id)) if is_open => {
                self.on_request(id, method, &message["params"], progress);
            }
            (None, Some(id)) if is_open => {
                // An agent that could not read a request answers with a null id.
                let is_ours = *id == self.request_id || id.is_null();
                if is_ours && !message["error"].is_null() {
                    let failure = self.failure_of(&message["error"]);
                    self.end(Err(failure), progress);
                } else if *id == self.request_id
                    && let Err(failure) = self.on_result(&message["result"], progress)
                {
                    self.end(Err(failure), progress);
                }
            }
            _ => {}
        }
    }

    fn poll(&mut self, progress: &mut Progress) {
        self.dialect.poll(progress);
        self.dialect.answer_hook(&mut self.turn, progress);
        if self.stage == Stage::AwaitingLog
            && let Some(result) = self.logged_result()
        {
            self.end(result, progress);
        }
    }

    fn poll_interval(&self) -> Duration {
        self.dialect.poll_interval()
    }

    fn classify_stderr(&self, stderr: &str) -> Option<Failure> {
        if self.prompts > 0 || stderr.trim().is_empty() {
            return None;
        }
        // An agent that exits before its first prompt has nearly always been set up wrongly.
        let error = ApiError { status: None, message: stderr.to_owned() };
        if stderr.trim_end().ends_with("not found") {
            // That is how a shell says that the program of its line is missing.
            let message =
                format!("{} did not start: {}. {}", self.name, stderr.trim(), self.install_hint());
            return Some(Failure::new(FailureKind::NotInstalled, message));
        }
        if kind_of(&error) != FailureKind::Other {
            return Some(self.vendor.failure(self.name, &error));
        }
        let message = format!("{} did not start: {}", self.name, stderr.trim());
        Some(Failure::settings(message))
    }

    fn install_hint(&self) -> &str {
        self.vendor.install_hint
    }
}

impl<'a> Client<'a> {
    pub fn new(
        name: &'a str,
        vendor: &'static Vendor,
        request: &'a Request,
        task: String,
        dialect: Box<dyn Dialect>,
        turn: Turn,
        warnings: Vec<String>,
    ) -> Self {
        let settings = &request.settings;
        let mut options = Vec::new();
        // The levels of effort depend on the model, so that is set first.
        for (prop, category, value) in
            [("effort", "thought_level", &settings.effort), ("model", "model", &settings.model)]
        {
            if vendor.has_session_options
                && let Some(value) = value
            {
                options.push(SessionOption { prop, category, value });
            }
        }
        Self {
            name,
            vendor,
            request,
            task,
            dialect,
            turn,
            warnings,
            stage: Stage::Initializing,
            request_id: 0,
            session: String::new(),
            options,
            prompts: 0,
            was_silent: false,
        }
    }

    fn on_notification(&mut self, method: &str, params: &Value, progress: &mut Progress) {
        self.dialect.on_notification(method, params, progress);
        // Earlier updates replay the conversation, and other sessions are those of subagents.
        if method == "session/update"
            && self.stage == Stage::Prompting
            && params["sessionId"] == *self.session
        {
            let kind = text(&params["update"]["sessionUpdate"]);
            if kind == "tool_call" {
                // What it said before the call comes first in the transcript.
                self.dialect.poll(progress);
            }
            self.turn.on_update(&params["update"], progress);
            if kind == "tool_call_update" && progress.is_cut_short {
                // An agent can outlive its killed tool for long enough to answer as if it were done.
                self.stage = Stage::Ended;
            }
        }
    }

    fn on_request(&mut self, id: &Value, method: &str, params: &Value, progress: &mut Progress) {
        let mut response = json!({"jsonrpc": "2.0", "id": id});
        if method == "session/request_permission" {
            response["result"] = self.turn.on_request(params, &*self.dialect, progress);
        } else {
            response["error"] = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
        }
        progress.send_line(response.to_string());
    }

    fn on_result(&mut self, result: &Value, progress: &mut Progress) -> Result<(), Failure> {
        match self.stage {
            Stage::Initializing => self.open_session(result, progress),
            Stage::Opening => {
                let continued = self.request.conversation.continued_id();
                continued.unwrap_or(text(&result["sessionId"])).clone_into(&mut self.session);
                if self.session.is_empty() {
                    return Err(self.other("it opened a session that has no id"));
                }
                self.dialect.on_session(&self.session, progress)?;
                progress.conversation(&self.session);
                self.configure(result, progress)
            }
            Stage::Configuring(_) => self.configure(result, progress),
            Stage::Prompting => self.on_turn_ended(result, progress),
            Stage::AwaitingLog | Stage::Ended => Ok(()),
        }
    }

    fn open_session(&mut self, agent: &Value, progress: &mut Progress) -> Result<(), Failure> {
        if agent["protocolVersion"] != VERSION {
            return Err(Failure::settings(format!(
                "{} speaks version {} of the Agent Client Protocol, and Smithers speaks {VERSION}; \
                 use a release of it that does too",
                self.name, agent["protocolVersion"]
            )));
        }
        for warning in self.warnings.drain(..) {
            progress.warn(warning);
        }
        let mut params = json!({"cwd": self.turn.access.dir.to_string_lossy(), "mcpServers": []});
        let mut method = "session/new";
        if let Some(id) = self.request.conversation.continued_id() {
            if agent["agentCapabilities"]["loadSession"] == true {
                method = "session/load";
            } else if agent["agentCapabilities"]["sessionCapabilities"]["resume"].is_object() {
                method = "session/resume";
            } else {
                let kind = FailureKind::ConversationNotFound;
                return Err(self.reported(kind, "it cannot continue a conversation"));
            }
            params["sessionId"] = id.into();
        }
        self.send(Stage::Opening, method, params, progress);
        Ok(())
    }

    /// Sets the next option, or else sends the prompt. `session` lists the options that there are.
    fn configure(&mut self, session: &Value, progress: &mut Progress) -> Result<(), Failure> {
        let Some(SessionOption { prop, category, value }) = self.options.pop() else {
            let task = std::mem::take(&mut self.task);
            self.prompt(&task, progress);
            return Ok(());
        };
        let offered = items(&session["configOptions"]);
        let Some(option) = offered.iter().find(|option| option["category"] == category) else {
            let message = format!("{} cannot honour `{prop}`; remove it", self.name);
            return Err(Failure::settings(message));
        };
        let params = json!({"sessionId": self.session, "configId": option["id"], "value": value});
        self.send(Stage::Configuring(prop), "session/set_config_option", params, progress);
        Ok(())
    }

    fn prompt(&mut self, text: &str, progress: &mut Progress) {
        self.prompts += 1;
        self.turn.was_refused = false;
        self.dialect.on_prompt(progress);
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]});
        self.send(Stage::Prompting, "session/prompt", params, progress);
    }

    fn on_turn_ended(&mut self, result: &Value, progress: &mut Progress) -> Result<(), Failure> {
        self.dialect.on_result(result, progress);
        self.dialect.poll(progress);
        let message = self.turn.end_message(progress);
        self.check_stop_reason(text(&result["stopReason"]), &message)?;

        if !message.trim().is_empty() {
            self.end(Ok(self.reply(message)), progress);
        } else if let Some(result) = self.logged_result() {
            self.end(result, progress);
        } else if self.turn.was_refused {
            // Some agents take a refusal for the user's wish that they stop.
            if self.prompts > ACP_PROMPTS_AFTER_DENIALS {
                let remedy = self.turn.denied.last().map_or("", |denial| &denial.remedy);
                return Err(self.other(&format!("it kept making calls that are denied. {remedy}")));
            }
            self.prompt(prompt::AFTER_DENIAL, progress);
        } else if self.vendor.logs_messages {
            // The log is sure to be whole only when the process has gone.
            self.end(Err(self.other("its turn ended without a message")), progress);
            self.stage = Stage::AwaitingLog;
        } else if self.was_silent {
            return Err(self.other("its turn ended without a message, twice"));
        } else {
            self.was_silent = true;
            self.prompt(prompt::AFTER_SILENCE, progress);
        }
        Ok(())
    }

    fn check_stop_reason(&self, reason: &str, message: &str) -> Result<(), Failure> {
        let failure = match reason {
            "end_turn" => return Ok(()),
            // The protocol's way of refusing a call may be to cancel it.
            "cancelled" if self.turn.was_refused && message.is_empty() => return Ok(()),
            "cancelled" => self.reported(FailureKind::Transient, "its turn was cancelled"),
            "refusal" => self.reported(FailureKind::Refused, "the model refused to go on"),
            "max_tokens" if message.is_empty() => {
                self.reported(FailureKind::PromptTooLong, "the conversation fills its context")
            }
            "max_tokens" => self.other("its answer was cut off at the model's output limit"),
            "max_turn_requests" => {
                let name = self.name;
                let message = format!(
                    "{name} reached its own limit on model calls, or found itself in a loop; give \
                     it a smaller task"
                );
                Failure::new(FailureKind::MaxTurns, message)
            }
            _ => self.other(&format!("its turn ended for the unknown reason `{reason}`")),
        };
        Err(failure)
    }

    fn logged_result(&self) -> Option<Result<Reply, Failure>> {
        match self.dialect.logged_ending()? {
            Ok(message) => Some(Ok(self.reply(message))),
            Err(error) => Some(Err(self.vendor.failure(self.name, &error))),
        }
    }

    /// The failure that an error in answer to the pending request stands for.
    fn failure_of(&self, error: &Value) -> Failure {
        let mut error = ApiError::from_response(error);
        error.status = error.status.or(self.dialect.error_status());
        let failure = self.vendor.failure(self.name, &error);
        let is_continued = self.request.conversation.continued_id().is_some();
        match self.stage {
            Stage::Configuring(prop) => Failure::settings(format!(
                "{} did not accept `{prop}`: {}; correct it",
                self.name, error.message
            )),
            Stage::Prompting => failure,
            _ if failure.kind != FailureKind::Other => failure,
            // No two agents say in the same way that they do not have it.
            Stage::Opening if is_continued => {
                self.reported(FailureKind::ConversationNotFound, &error.message)
            }
            _ => Failure::settings(format!("{} did not start: {}", self.name, error.message)),
        }
    }

    fn send(&mut self, stage: Stage, method: &str, params: Value, progress: &mut Progress) {
        self.stage = stage;
        self.request_id += 1;
        progress.send_line(request_message(self.request_id, method, params).to_string());
    }

    fn end(&mut self, result: Result<Reply, Failure>, progress: &mut Progress) {
        self.turn.end_message(progress);
        self.stage = Stage::Ended;
        progress.result = Some(result);
        progress.close_input();
    }

    fn reply(&self, output: String) -> Reply {
        Reply { turns: self.prompts, denied: self.turn.denied.clone(), ..Reply::new(output) }
    }

    fn reported(&self, kind: FailureKind, cause: &str) -> Failure {
        Failure::reported(kind, self.name, cause, self.vendor.login_hint)
    }

    fn other(&self, cause: &str) -> Failure {
        self.reported(FailureKind::Other, cause)
    }
}
