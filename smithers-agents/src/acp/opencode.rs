//! OpenCode.
//!
//! By default it asks about nothing, retries in silence and reports only its last model call. The
//! plugin in `opencode.js` changes all three, and no prompt is sent unless that has loaded.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::access::{Tool, ToolNames};
use super::errors::ApiError;
use super::files::without_comments;
use super::vendor::{Context, Dialect, Launched, Vendor};
use crate::agent::{Failure, FailureKind, Progress, Usage, credentials};
use crate::id;
use crate::json::{count, items, text};
use crate::limits::{OPENCODE_MAX_RETRY_WAIT, OPENCODE_RETRIES};

pub(super) const NAME: &str = "opencode";
const INLINE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

pub(super) static VENDOR: Vendor = Vendor {
    is_known: true,
    honoured: &["disallowed_tools", "effort", "max_cost_usd", "read_only"],
    // Its own, and those of its providers that other agents withhold.
    credentials: credentials![
        "OPENCODE_API_KEY",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "AWS_BEARER_TOKEN_BEDROCK",
        "GEMINI_API_KEY",
        "OPENAI_API_KEY",
    ],
    preferred_to_login: &[],
    has_session_options: true,
    titles_are_commands: false,
    logs_messages: false,
    project_files: &[
        "opencode.json",
        "opencode.jsonc",
        ".opencode/opencode.json",
        ".opencode/opencode.jsonc",
        ".opencode/plugin",
        ".opencode/plugins",
    ],
    instruction_files: &[&["AGENTS.md", "CLAUDE.md"]],
    install_hint: "Install it with `npm install -g opencode-ai`, then run `opencode auth login`.",
    login_hint: "Run `opencode auth login`, or set the provider's key.",
    launch,
};

const TOOLS: ToolNames = &[
    (Tool::Read, &["read"]),
    (Tool::Glob, &["glob"]),
    (Tool::Grep, &["grep"]),
    (Tool::Edit, &["edit"]),
    (Tool::Bash, &["bash"]),
];

fn launch(context: &mut Context) -> Launched {
    let Context { settings, access, process, scratch, .. } = context;
    let (allowed, denied) = access.split(TOOLS);
    let step =
        json!({"allowed": allowed, "denied": denied, "hasOtherTools": access.has_other_tools});
    let source = format!("const step = {step};\n{}", include_str!("opencode.js"));
    let plugin = scratch.file(".mjs", &source)?;

    let inline = settings.env.get(INLINE_CONFIG).unwrap_or_else(|| "{}".to_owned());
    let Ok(mut config @ Value::Object(_)) = serde_json::from_str(&without_comments(&inline)) else {
        return Err(Failure::settings(format!("{INLINE_CONFIG} is not a JSON object; correct it")));
    };
    // Writing it out again sorts its keys, and the order of these rules decides which one wins.
    if has_ordered_rules(&config) {
        return Err(Failure::settings(format!(
            "opencode cannot honour `permission` rules in {INLINE_CONFIG}; move them to \
             OPENCODE_PERMISSION or to a file"
        )));
    }
    let mut plugins = items(&config["plugin"]).to_vec();
    plugins.push(plugin.into());
    config["plugin"] = plugins.into();

    let env = process.env.clone().set(INLINE_CONFIG, config.to_string());
    // It also serves its API on a loopback port, which anyone on the machine could otherwise use.
    process.env = env.set("OPENCODE_SERVER_PASSWORD", id::uuid());
    Ok(Box::new(OpenCode { max_cost_usd: settings.max_cost_usd, ..OpenCode::default() }))
}

/// Whether some `permission` in `config` has a wildcard beside another rule.
fn has_ordered_rules(config: &Value) -> bool {
    fn overlaps(rules: &Value) -> bool {
        let Some(table) = rules.as_object() else { return false };
        let has_wildcard = table.keys().any(|key| key.contains(['*', '?']));
        (has_wildcard && table.len() > 1) || table.values().any(overlaps)
    }
    let mut agents = config["agent"].as_object().into_iter().flat_map(|agents| agents.values());
    overlaps(&config["permission"]) || agents.any(|agent| overlaps(&agent["permission"]))
}

#[derive(Default)]
struct OpenCode {
    max_cost_usd: Option<f64>,
    is_ready: bool,
    counted_calls: HashSet<String>,
    error_status: Option<u64>,
}

impl Dialect for OpenCode {
    fn on_session(&mut self, _id: &str, _progress: &mut Progress) -> Result<(), Failure> {
        if self.is_ready {
            return Ok(());
        }
        Err(Failure::settings(
            "opencode did not load the plugin that holds it to the step's tools; unset \
             OPENCODE_PURE, remove `--pure`, or update it",
        ))
    }

    fn on_notification(&mut self, method: &str, params: &Value, progress: &mut Progress) {
        match method {
            "_smithers/ready" if !self.is_ready => {
                self.is_ready = true;
                for tool in items(&params["withdrawn"]) {
                    progress.warn(format!(
                        "opencode has no `{}` tool, since its `permission` setting denies it or \
                         asks first, and nobody is there to ask",
                        text(tool)
                    ));
                }
            }
            "_smithers/call" => self.on_model_call(params, progress),
            "_smithers/retry" => on_retry(params, progress),
            "_smithers/error" => self.error_status = params["status"].as_u64(),
            _ => {}
        }
    }

    fn error_status(&self) -> Option<u64> {
        self.error_status
    }
}

impl OpenCode {
    fn on_model_call(&mut self, call: &Value, progress: &mut Progress) {
        if !self.counted_calls.insert(text(&call["id"]).to_owned()) {
            return;
        }
        let tokens = &call["tokens"];
        let cost_usd = call["cost"].as_f64().unwrap_or_default().max(0.0);
        let usage = Usage {
            input_tokens: count(&tokens["input"]),
            output_tokens: count(&tokens["output"]).saturating_add(count(&tokens["reasoning"])),
            cache_write_tokens: count(&tokens["cache"]["write"]),
            cache_read_tokens: count(&tokens["cache"]["read"]),
            cost_usd: Some(cost_usd),
            ..Usage::default()
        };
        progress.spend = progress.spend.seen(usage);

        // A final answer has been paid for, and stands whatever it cost.
        let Some(limit) = self.max_cost_usd.filter(|_| call["reason"] != "stop") else { return };
        if cost_usd == 0.0 && usage.tokens() > 0 {
            progress.abandon(Failure::settings(
                "opencode knows no price for this model, so it cannot run under a cost budget; \
                 give the model a `cost` in its configuration, or use a token budget",
            ));
        } else if progress.spend.usage.cost_usd >= Some(limit) {
            let cause = "it reached the cost budget";
            progress.abandon(Failure::reported(FailureKind::Budget, NAME, cause, ""));
        }
    }
}

/// It would retry for as long as it takes, which keeps a step from its fallback and its own waits.
fn on_retry(retry: &Value, progress: &mut Progress) {
    let message = text(&retry["message"]);
    progress.notice(format!("it tries again after an error: {message}"));
    let wait = Duration::from_millis(count(&retry["waitMs"]));
    if count(&retry["attempt"]) > OPENCODE_RETRIES || wait > OPENCODE_MAX_RETRY_WAIT {
        // It retries only what usually passes, and does not say with which status that came.
        let error = ApiError { status: Some(500), message: message.to_owned() };
        progress.abandon(VENDOR.failure(NAME, &error));
    }
}
