//! Classifying Claude Code's errors.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::agent::FailureKind;
use crate::json::{count, text};

/// The kind of a `result` line that is an error. `class` is that of the API error before it, and
/// `is_limited` whether an event has said that a usage limit is reached.
pub(super) fn kind_of(result: &Value, class: &str, is_limited: bool) -> FailureKind {
    let by_field = kind_of_startup_failure(text(&result["startup_failure_reason"]))
        .or_else(|| kind_of_ending(result))
        .or_else(|| kind_of_api_error(text(&result["api_error"])));
    if let Some(kind) = by_field {
        return kind;
    }
    // After an API error, the result's text is that error's and not the model's.
    let message = if class.is_empty() { "" } else { text(&result["result"]) };
    match (class, count(&result["api_error_status"])) {
        ("rate_limit", _) if is_limited => FailureKind::UsageLimit,
        (_, 400) if message.contains("API usage limit") => FailureKind::UsageLimit,
        ("max_output_tokens", _) if message.contains("context window") => {
            FailureKind::PromptTooLong
        }
        ("billing_error" | "account_on_hold", _) | (_, 402) => FailureKind::Billing,
        (
            "authentication_failed"
            | "cloud_credential_error"
            | "oauth_org_not_allowed"
            | "verification_required",
            _,
        )
        | (_, 401 | 403) => FailureKind::Login,
        ("model_not_found", _) => FailureKind::Settings,
        (_, 413) => FailureKind::PromptTooLong,
        ("rate_limit" | "server_error" | "overloaded", _) | (_, 408 | 429 | 500..) => {
            FailureKind::Transient
        }
        _ => FailureKind::Other,
    }
}

fn kind_of_startup_failure(reason: &str) -> Option<FailureKind> {
    Some(match reason {
        "" => return None,
        "resume_target_not_found" | "session_held_by_background" | "worktree_resume_refused" => {
            FailureKind::ConversationNotFound
        }
        "cli_version_too_old" => FailureKind::NotInstalled,
        "org_config_required_unavailable" | "remote_settings_required_unavailable" => {
            FailureKind::Transient
        }
        _ if ["org_", "gateway_", "consumer_"].iter().any(|start| reason.starts_with(start)) => {
            FailureKind::Login
        }
        _ => FailureKind::Settings,
    })
}

fn kind_of_ending(result: &Value) -> Option<FailureKind> {
    Some(match (text(&result["subtype"]), text(&result["terminal_reason"])) {
        ("error_max_turns", _) => FailureKind::MaxTurns,
        ("error_max_budget_usd", _) => FailureKind::Budget,
        ("error_max_structured_output_retries", _) => FailureKind::InvalidAnswer,
        (_, "prompt_too_long" | "blocking_limit" | "rapid_refill_breaker") => {
            FailureKind::PromptTooLong
        }
        (_, "five_hour_line_reached") => FailureKind::UsageLimit,
        (_, "aborted_streaming" | "aborted_tools") => FailureKind::Transient,
        _ if result["stop_reason"] == "refusal" => FailureKind::Refused,
        _ => return None,
    })
}

fn kind_of_api_error(name: &str) -> Option<FailureKind> {
    Some(match name {
        "usage_limit_reached" => FailureKind::UsageLimit,
        "gateway_session_expired"
        | "gateway_signin_required"
        | "invalid_credential_header"
        | "org_disabled_credential"
        | "provider_credentials" => FailureKind::Login,
        "advisor_incompatible" | "effort_requires_thinking" => FailureKind::Settings,
        _ => return None,
    })
}

/// Reads "You will regain access on 2027-02-01 at 00:00 UTC."
pub(super) fn reset_time(message: &str) -> Option<Timestamp> {
    let (_, rest) = message.split_once("regain access on ")?;
    let (when, _) = rest.split_once(" UTC")?;
    let time = DateTime::strptime("%Y-%m-%d at %H:%M", when).ok()?;
    Some(time.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp())
}

/// Why a turn that the CLI calls a success ended before the agent had answered, if it did.
pub(super) fn stopped_by_hook(result: &Value, is_prompt_blocked: bool) -> Option<String> {
    if is_prompt_blocked && result["num_turns"] == 0 {
        let message = text(&result["result"]);
        let cause = message.split("Original prompt:").next().unwrap_or(message);
        return Some(format!("a hook blocked its prompt ({})", cause.trim()));
    }
    matches!(text(&result["terminal_reason"]), "hook_stopped" | "tool_deferred")
        .then(|| "a hook in its settings stopped it before it had answered".to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::FailureKind::*;

    #[test]
    fn each_error_that_the_cli_names_has_its_kind() {
        let cases = [
            ("account_on_hold", json!({}), Billing),
            ("cloud_credential_error", json!({}), Login),
            ("oauth_org_not_allowed", json!({}), Login),
            ("verification_required", json!({}), Login),
            (
                "max_output_tokens",
                json!({"result": "It reached its context window."}),
                PromptTooLong,
            ),
            ("max_output_tokens", json!({"result": "It exceeded the output maximum."}), Other),
            ("", json!({"terminal_reason": "blocking_limit"}), PromptTooLong),
            ("", json!({"terminal_reason": "rapid_refill_breaker"}), PromptTooLong),
            ("", json!({"terminal_reason": "five_hour_line_reached"}), UsageLimit),
            ("", json!({"startup_failure_reason": "org_signin_ended"}), Login),
            ("", json!({"startup_failure_reason": "cli_version_too_old"}), NotInstalled),
            ("", json!({"startup_failure_reason": "sandbox_required_unavailable"}), Settings),
            ("", json!({"api_error_status": 400, "result": "I wrote: API usage limits"}), Other),
        ];
        for (class, result, kind) in cases {
            assert_eq!(kind_of(&result, class, false), kind, "{class} {result}");
        }
    }
}
