//! Claude Code, through the `claude` CLI.

mod config;
pub(crate) mod protocol;
mod tools;

use serde_json::json;

use self::config::Config;
use self::protocol::ClaudeProtocol;
use self::tools::Tools;
use crate::agent::{
    Account, Agent, BoxFuture, Conversation, EventSink, Failure, FailureKind, Outcome, Request,
    Settings, run_cli,
};
use crate::limits::{CLAUDE_MAX_PROMPT_BYTES, CLAUDE_MAX_SCHEMA_BYTES};
use crate::process::{Env, Process, Supervision};
use crate::scratch::Scratch;
use crate::{id, schema};

const NAME: &str = "claude";
const OAUTH_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
/// In the order in which the CLI prefers them.
pub(crate) const CREDENTIALS: &[&str] = &[
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_API_KEY",
    OAUTH_TOKEN,
    "AWS_BEARER_TOKEN_BEDROCK",
    "ANTHROPIC_FOUNDRY_API_KEY",
];

/// Claude Code, run as the `claude` on `PATH`. It honours every one of the [`Settings`].
///
/// - File tools reach only the agent's directory, and not its `.git` or Claude Code's settings, whatever is allowed.
///   `Bash` is not confined, and once any `Bash(…)` pattern is allowed, the CLI also runs read-only commands such as `ls`.
/// - Hooks, plugins, MCP servers and allow rules from the user's and the project's settings are not loaded. The
///   project's `CLAUDE.md` and both sets of deny rules are, as are the user's default model, `env` and credential helpers.
/// - Tokens are reported as they are used, but cost only at the end, which includes a stop or a timeout. The CLI itself keeps to `max_cost_usd`.
/// - Background tasks are off, because they would outlive the turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClaudeCode;

impl Agent for ClaudeCode {
    fn name(&self) -> &str {
        NAME
    }

    fn reports_cost(&self) -> bool {
        true
    }

    fn credential_variables(&self) -> &[&str] {
        CREDENTIALS
    }

    fn account(&self, settings: &Settings) -> Account {
        // Unreadable settings are reported by the attempt.
        let env = Config::load(settings).map_or_else(|_| settings.env.clone(), |config| config.env);
        match CREDENTIALS.iter().find_map(|&variable| Some((variable, env.get(variable)?))) {
            Some((OAUTH_TOKEN, token)) => {
                Account { notice: None, ..Account::from_variable(NAME, OAUTH_TOKEN, &token) }
            }
            Some((variable, value)) => Account::from_variable(NAME, variable, &value),
            None => Account::from_login(NAME, config::user_dir(&env).as_deref()),
        }
    }

    fn new_conversation_id(&self) -> Option<String> {
        Some(id::uuid())
    }

    fn check(&self, request: &Request) -> Result<(), Failure> {
        request.check()?;
        if request.prompt.len() > CLAUDE_MAX_PROMPT_BYTES {
            let cause = format!(
                "the prompt has {} bytes, and the limit is {CLAUDE_MAX_PROMPT_BYTES}",
                request.prompt.len()
            );
            return Err(failure(FailureKind::PromptTooLong, &cause));
        }
        if request
            .schema
            .as_ref()
            .is_some_and(|schema| schema.to_string().len() > CLAUDE_MAX_SCHEMA_BYTES)
        {
            let cause = format!(
                "the answer's schema is over the limit of {CLAUDE_MAX_SCHEMA_BYTES} bytes; use a smaller type"
            );
            return Err(Failure::settings(cause));
        }
        if let Some(id) = request.conversation.id().filter(|id| !id::is_uuid(id)) {
            return Err(failure(
                FailureKind::ConversationNotFound,
                &format!("`{id}` is not one of its conversations"),
            ));
        }
        Tools::new(&request.settings).map(drop)
    }

    fn run<'a>(
        &'a self,
        request: &'a Request,
        supervision: &'a Supervision,
        events: &'a mut dyn EventSink,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let mut scratch = Scratch::default();
            match self.check(request).and_then(|()| prepare(request, &mut scratch)) {
                Ok((process, tools)) => {
                    run_cli(process, ClaudeProtocol::new(tools), request, supervision, events).await
                }
                Err(failure) => Outcome::refused(request, failure),
            }
        })
    }
}

fn failure(kind: FailureKind, cause: &str) -> Failure {
    Failure::reported(
        kind,
        NAME,
        cause,
        "Run `claude auth login`, or set ANTHROPIC_API_KEY to a valid key.",
    )
}

fn prepare(request: &Request, scratch: &mut Scratch) -> Result<(Process, Tools), Failure> {
    let settings = &request.settings;
    let config = Config::load(settings)?;
    let mut tools = Tools::new(settings)?;
    tools.also_disallow(config.deny_rules);
    let mut process = settings.process(NAME, CREDENTIALS);
    // It reports its cost on SIGINT, and not on SIGTERM.
    process.interrupt_first = true;

    // Values are joined to their flags, so that none can be taken for a flag.
    let args = &mut process.args;
    args.extend(
        [
            "--print",
            "--verbose",
            "--input-format=stream-json",
            "--output-format=stream-json",
            // Only partial messages carry true output token counts.
            "--include-partial-messages",
            "--setting-sources=",
            "--strict-mcp-config",
            // Otherwise a continued conversation would ignore a changed system prompt.
            "--system-prompt-snapshot=off",
            // With the variable below, this loads CLAUDE.md although the project's settings are off.
            "--add-dir=.",
        ]
        .map(String::from),
    );
    args.extend(tools.args());
    args.extend(match &request.conversation {
        Conversation::New { id } => id.as_ref().map(|id| format!("--session-id={id}")),
        Conversation::Continue { id, .. } => Some(format!("--resume={id}")),
    });
    args.extend(settings.model.as_ref().map(|model| format!("--model={model}")));
    args.extend(settings.max_turns.map(|turns| format!("--max-turns={turns}")));
    args.extend(
        settings
            .max_cost_usd
            .filter(|left| left.is_finite())
            .map(|left| format!("--max-budget-usd={left}")),
    );
    args.extend(
        request
            .schema
            .as_ref()
            .map(|schema| format!("--json-schema={}", schema::for_claude(schema))),
    );
    if !config.kept.is_empty() {
        args.push(format!(
            "--settings={}",
            scratch.file(".json", &json!(config.kept).to_string())?
        ));
    }
    let instructions: Vec<&str> =
        config.instructions.iter().chain(&settings.system_prompt).map(String::as_str).collect();
    if !instructions.is_empty() {
        args.push(format!(
            "--append-system-prompt-file={}",
            scratch.file(".md", &instructions.join("\n\n"))?
        ));
    }
    if let Some(servers) = &settings.mcp_config {
        // Inline configuration often holds tokens, and arguments are visible to every user.
        let path = if servers.trim_start().starts_with('{') {
            &scratch.file(".json", servers)?
        } else {
            servers
        };
        args.push(format!("--mcp-config={path}"));
    }

    let switches = [
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
        ("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1"),
    ];
    process.env = Env::from(switches).then(&config.env);
    // `client_composed` keeps the CLI from acting on `/command` and `@path` in the text.
    let message = json!({"type": "user", "message": {"role": "user", "content": request.prompt}, "client_composed": true});
    process.stdin = format!("{message}\n");
    Ok((process, tools))
}
