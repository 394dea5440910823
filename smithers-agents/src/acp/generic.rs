//! An agent of which Smithers knows only what the protocol tells.

use serde_json::Value;

use super::vendor::{Dialect, Vendor};
use crate::agent::{Progress, Usage, credentials};
use crate::json::count;

pub(super) static VENDOR: Vendor = Vendor {
    is_known: false,
    honoured: &["effort"],
    credentials: credentials![],
    preferred_to_login: &[],
    has_session_options: true,
    titles_are_commands: false,
    logs_messages: false,
    project_files: &[],
    instruction_files: &[&["AGENTS.md"]],
    install_hint: "Install it, or correct the command that is given to `acp`.",
    login_hint: "Log in with its own command, or give it a key in `env`.",
    launch: |_| Ok(Box::new(Generic)),
};

struct Generic;

impl Dialect for Generic {
    fn on_notification(&mut self, _method: &str, params: &Value, progress: &mut Progress) {
        // This is the cost of the whole session, earlier attempts included.
        let cost = &params["update"]["cost"];
        if cost["currency"] == "USD"
            && let Some(usd) = cost["amount"].as_f64().filter(|usd| *usd > 0.0)
        {
            let total = Usage { cost_usd: Some(usd), ..Usage::default() };
            progress.spend = progress.spend.reported(total);
        }
    }

    fn on_result(&mut self, result: &Value, progress: &mut Progress) {
        progress.spend = progress.spend.seen(usage_of_turn(result));
    }
}

/// The usage in the answer to a prompt.
pub(super) fn usage_of_turn(result: &Value) -> Usage {
    let counts = &result["usage"];
    let mut usage = Usage {
        input_tokens: count(&counts["inputTokens"]),
        output_tokens: count(&counts["outputTokens"]),
        cache_write_tokens: count(&counts["cachedWriteTokens"]),
        cache_read_tokens: count(&counts["cachedReadTokens"]),
        ..Usage::default()
    };
    // Some agents count cached tokens among the input tokens, which the total gives away.
    if count(&counts["totalTokens"]) == usage.input_tokens.saturating_add(usage.output_tokens) {
        usage = without_cached_input(usage);
    }
    usage
}

/// `usage`, whose input tokens include the cached ones, as Smithers counts it.
pub(super) fn without_cached_input(usage: Usage) -> Usage {
    let cached = usage.cache_write_tokens.saturating_add(usage.cache_read_tokens);
    Usage { input_tokens: usage.input_tokens.saturating_sub(cached), ..usage }
}
