//! Claude Code, through the `claude` CLI.

mod config;
mod invocation;
pub(crate) mod protocol;
mod tools;

use self::config::Config;
use self::protocol::ClaudeProtocol;
use self::tools::ToolRules;
use crate::agent::{
    Account, Agent, BoxFuture, Credentials, EventSink, Failure, FailureKind, Outcome, Request,
    Settings, credentials, run_cli,
};
use crate::id;
use crate::limits::{CLAUDE_MAX_PROMPT_BYTES, CLAUDE_MAX_SCHEMA_BYTES};
use crate::process::Supervision;
use crate::scratch::Scratch;

const NAME: &str = "claude";
const OAUTH_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
/// In the order in which the CLI prefers them.
pub(crate) const CREDENTIALS: Credentials = credentials![
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_API_KEY",
    OAUTH_TOKEN,
    "AWS_BEARER_TOKEN_BEDROCK",
    "ANTHROPIC_FOUNDRY_API_KEY",
];

/// Claude Code, run as the `claude` on `PATH`. It honours every one of the [`Settings`].
///
/// - File tools reach only the agent's directory, and not its `.git` or Claude Code's settings,
///   whatever is allowed. `Bash` is not confined, and once any `Bash(…)` pattern is allowed, the
///   CLI also runs read-only commands such as `ls`.
/// - Hooks, plugins, MCP servers and allow rules from the user's and the project's settings are not
///   loaded. The project's `CLAUDE.md` and both sets of deny rules are, as are the user's default
///   model, `env` and credential helpers.
/// - Tokens are reported as they are used, but cost only at the end, which includes a stop or a
///   timeout. The CLI itself keeps to `max_cost_usd`.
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

    fn credential_variables(&self) -> Credentials {
        CREDENTIALS
    }

    fn account(&self, settings: &Settings) -> Account {
        // Unreadable settings are reported by the attempt.
        let env = Config::load(settings).map_or_else(|_| settings.env.clone(), |config| config.env);
        for &variable in CREDENTIALS.iter() {
            let Some(value) = env.get(variable) else { continue };
            let mut account = Account::from_variable(NAME, variable, &value);
            // That token stands for a login, so nothing else is billed in its place.
            if variable == OAUTH_TOKEN {
                account.notice = None;
            }
            return account;
        }
        Account::from_login(NAME, config::user_dir(&env).as_deref())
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
        if let Some(schema) = &request.schema
            && schema.to_string().len() > CLAUDE_MAX_SCHEMA_BYTES
        {
            let cause = format!(
                "the answer's schema is over the limit of {CLAUDE_MAX_SCHEMA_BYTES} bytes; use a \
                 smaller type"
            );
            return Err(Failure::settings(cause));
        }
        if let Some(id) = request.conversation.id()
            && !id::is_uuid(id)
        {
            return Err(failure(
                FailureKind::ConversationNotFound,
                &format!("`{id}` is not one of its conversations"),
            ));
        }
        ToolRules::new(&request.settings).map(drop)
    }

    fn run<'a>(
        &'a self,
        request: &'a Request,
        supervision: &'a Supervision,
        events: &'a mut dyn EventSink,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let mut scratch = Scratch::default();
            match self.check(request).and_then(|()| invocation::prepare(request, &mut scratch)) {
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
