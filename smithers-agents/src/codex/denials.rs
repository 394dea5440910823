//! Telling a denied tool call from its output. Codex prints no event for one.

use serde_json::{Value, json};

use crate::agent::Denial;
use crate::json::{self, text};

const BY_SANDBOX: &str = "Its sandbox lets it write only to `dir`, unless it is `read_only`, and \
    read only what your permission profile allows. `dangerously_skip_permissions` lifts it.";
const BY_RULE: &str = "A rule or a hook of Codex's forbids the call, or wants a person's approval.";

/// What Codex says in place of running a call, and the remedy.
const REJECTIONS: &[(&str, &str)] = &[
    ("Rejected(", BY_RULE),
    ("blocked by PreToolUse hook", BY_RULE),
    ("patch rejected", BY_SANDBOX),
    ("cannot ask for escalated permissions", BY_SANDBOX),
];
/// What commands say when the sandbox stops them.
const SANDBOX_ERRORS: &[&str] =
    &["read-only file system", "permission denied", "operation not permitted"];
const EXIT_CODE_LABELS: [&str; 3] = ["exited with code ", "\"exit_code\":", "Exit code: "];

/// The denial that `output` reports for `call`, which are items of a session file.
pub(super) fn denial(call: &Value, output: &Value, has_sandbox: bool) -> Option<Denial> {
    let output = json::content_text(&output["output"]);
    let mut codes = Vec::new();
    for label in EXIT_CODE_LABELS {
        codes.extend(output.split(label).skip(1));
    }
    let lower_case = output.to_lowercase();
    let remedy = if codes.is_empty() || output.starts_with("Script failed") {
        REJECTIONS.iter().find(|(phrase, _)| output.contains(phrase))?.1
    } else if has_sandbox
        && codes.iter().any(|code| code.starts_with(|digit| matches!(digit, '1'..='9')))
        && SANDBOX_ERRORS.iter().any(|error| lower_case.contains(error))
    {
        BY_SANDBOX
    } else {
        return None;
    };
    let input = match call["arguments"].as_str() {
        Some(arguments) => json::parse(arguments).unwrap_or_else(|_| arguments.into()),
        None => json!({"input": call["input"]}),
    };
    Some(Denial::new(text(&call["name"]), input, remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_that_failed_can_have_been_denied() {
        let call = json!({"name": "exec_command", "arguments": r#"{"cmd": "make"}"#});
        let is_denied =
            |output, has_sandbox| denial(&call, &json!({"output": output}), has_sandbox).is_some();
        assert!(is_denied("Process exited with code 1\ntouch: Read-only file system", true));
        assert!(!is_denied("Process exited with code 1\ntouch: Read-only file system", false));
        assert!(!is_denied("Process exited with code 0\nRejected(Permission denied)", true));
        assert!(!is_denied("Process exited with code 2\nerror: Rejected(x) is undefined", true));
        assert!(is_denied("exec_command failed: Rejected(\"policy forbids it\")", false));
    }
}
