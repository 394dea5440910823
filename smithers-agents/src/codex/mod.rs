//! Codex, through the `codex` CLI.

mod errors;
mod mcp;
pub(crate) mod protocol;
mod rollout;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::errors::failure;
use self::protocol::CodexProtocol;
use self::rollout::Rollout;
use crate::agent::{
    Account, Agent, BoxFuture, Conversation, EventSink, Failure, FailureKind, Outcome, Request,
    Settings, run_cli,
};
use crate::limits::CODEX_MAX_PROMPT_CHARS;
use crate::process::{Process, Supervision};
use crate::scratch::Scratch;
use crate::{id, schema};

const NAME: &str = "codex";
const API_KEY: &str = "CODEX_API_KEY";
pub(crate) const CREDENTIALS: &[&str] = &[API_KEY, "OPENAI_API_KEY", "CODEX_ACCESS_TOKEN"];
const PROFILE_SUFFIX: &str = ".config.toml";

const UNATTENDED: &[&str] =
    &["approval_policy=\"never\"", "features.unbounded_connection_retries=false"];
/// Overrides for the ways in which a user's configuration reaches past the sandbox.
const CONFINED: &[&str] = &[
    "sandbox_workspace_write.network_access=false",
    "sandbox_workspace_write.writable_roots=[]",
    "web_search=\"disabled\"",
    "features.hooks=false",
    "features.apps=false",
    "features.plugins=false",
    "features.browser_use=false",
    "features.computer_use=false",
];

/// Codex, run as the `codex` on `PATH`.
///
/// - It has a shell, in a sandbox with no network that can write only to its directory and the temporary one, or
///   nowhere under `read_only`. MCP servers in its configuration would run outside the sandbox, so they load only
///   under `dangerously_skip_permissions`.
/// - It refuses `allowed_tools`, `disallowed_tools`, `max_turns`, `mcp_config` and `max_cost_usd`, and answer types that
///   [`schema::for_codex`] refuses.
/// - It reports no cost, so under a cost budget its step needs a `price`. Tokens are read from its session file while it runs.
/// - It chooses the conversation's id itself. A `system_prompt` that is new to a continued conversation is put before the prompt.
#[derive(Clone, Copy, Debug, Default)]
pub struct CodexCli;

impl Agent for CodexCli {
    fn name(&self) -> &str {
        NAME
    }

    fn reports_cost(&self) -> bool {
        false
    }

    fn credential_variables(&self) -> &[&str] {
        CREDENTIALS
    }

    fn account(&self, settings: &Settings) -> Account {
        match settings.env.get(API_KEY) {
            Some(key) => Account::from_variable(NAME, API_KEY, &key),
            None => Account::from_login(NAME, home(settings).as_deref()),
        }
    }

    fn check(&self, request: &Request) -> Result<(), Failure> {
        let settings = &request.settings;
        let unsupported = [
            (
                settings.allowed_tools.is_some(),
                "`allowed_tools`; remove it, and use `read_only` to forbid writing",
            ),
            (
                !settings.disallowed_tools.is_empty(),
                "`disallowed_tools`; remove it, and use `read_only` to forbid writing",
            ),
            (
                settings.max_turns.is_some(),
                "`max_turns`; remove it, and use `timeout` or a token budget",
            ),
            (
                settings.mcp_config.is_some(),
                "`mcp_config`; remove it. Servers from `codex mcp add` load under `dangerously_skip_permissions`",
            ),
            (
                settings.max_cost_usd.is_some(),
                "a cost budget, because it reports no cost; use a token budget",
            ),
        ];
        if let Some((_, what)) = unsupported.iter().find(|(is_set, _)| *is_set) {
            return Err(Failure::settings(format!("{NAME} cannot honour {what}")));
        }
        request.check()?;
        let length = request.prompt.chars().count();
        if length > CODEX_MAX_PROMPT_CHARS {
            let cause = format!(
                "the prompt has {length} characters, and the limit is {CODEX_MAX_PROMPT_CHARS}"
            );
            return Err(failure(FailureKind::PromptTooLong, &cause));
        }
        match &request.conversation {
            Conversation::New { id: Some(_) } => {
                return Err(Failure::settings(format!(
                    "{NAME} chooses the id of a new conversation itself; give none"
                )));
            }
            // The CLI would take it for a name, and start a new thread without saying so.
            Conversation::Continue { id, .. } if !id::is_uuid(id) => {
                return Err(failure(
                    FailureKind::ConversationNotFound,
                    &format!("`{id}` is not one of its conversations"),
                ));
            }
            _ => {}
        }
        strict_schema(request).map(drop)
    }

    fn run<'a>(
        &'a self,
        request: &'a Request,
        supervision: &'a Supervision,
        events: &'a mut dyn EventSink,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let mut scratch = Scratch::default();
            match prepare(request, supervision, &mut scratch).await {
                Ok(process) => {
                    run_cli(
                        process,
                        CodexProtocol::new(&request.settings),
                        request,
                        supervision,
                        events,
                    )
                    .await
                }
                Err(failure) => Outcome::refused(request, failure),
            }
        })
    }
}

fn home(settings: &Settings) -> Option<PathBuf> {
    settings.env.config_dir("CODEX_HOME", ".codex")
}

fn strict_schema(request: &Request) -> Result<Option<Value>, Failure> {
    request
        .schema
        .as_ref()
        .map(schema::for_codex)
        .transpose()
        .map_err(|error| Failure::settings(error.to_string()))
}

fn config(setting: impl Display) -> String {
    format!("--config={setting}")
}

/// A JSON string is a TOML string, but for this one character.
fn toml_string(text: &str) -> String {
    Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

async fn prepare(
    request: &Request,
    supervision: &Supervision,
    scratch: &mut Scratch,
) -> Result<Process, Failure> {
    CodexCli.check(request)?;
    let settings = &request.settings;
    let mut process = settings.process(NAME, CREDENTIALS);
    let args = &mut process.args;

    args.extend(["exec", "--json", "--skip-git-repo-check"].map(String::from));
    args.extend(UNATTENDED.iter().map(config));
    if settings.dangerously_skip_permissions {
        args.push("--sandbox=danger-full-access".into());
    } else {
        args.push(format!(
            "--sandbox={}",
            if settings.read_only { "read-only" } else { "workspace-write" }
        ));
        // A rule that allows a command also lets it out of the sandbox.
        args.push("--ignore-rules".into());
        args.extend(CONFINED.iter().map(config));
        args.extend(mcp::off_switch(settings, supervision).await?);
    }
    args.extend(settings.model.as_ref().map(|model| format!("--model={model}")));
    if let Some(schema) = strict_schema(request)? {
        args.push(format!("--output-schema={}", scratch.file(".json", &schema.to_string())?));
    }
    if let Some(instructions) = &settings.system_prompt {
        let home = home(settings).ok_or_else(|| {
            Failure::settings("`system_prompt` needs HOME or CODEX_HOME; set one in `env`")
        })?;
        args.push(format!("--profile={}", write_profile(&home, instructions, scratch)?));
        // A continued conversation keeps the instructions that it began with, and ignores the profile's.
        if request
            .conversation
            .continued_id()
            .is_some_and(|id| !Rollout::new(&home, id).holds(instructions))
        {
            process.stdin = format!("<instructions>\n{instructions}\n</instructions>\n\n");
        }
    }
    if let Some(id) = request.conversation.continued_id() {
        args.extend(["resume", id].map(String::from));
    }
    args.push("-".into());
    process.stdin.push_str(&request.prompt);
    Ok(process)
}

/// A profile in Codex's own folder is the only way to add instructions from a file. Gives the profile's name.
fn write_profile(
    home: &Path,
    instructions: &str,
    scratch: &mut Scratch,
) -> Result<String, Failure> {
    let quoted = toml_string(instructions);
    let path =
        scratch.file_in(home, PROFILE_SUFFIX, &format!("developer_instructions = {quoted}\n"))?;
    Ok(path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .trim_end_matches(PROFILE_SUFFIX)
        .to_owned())
}
