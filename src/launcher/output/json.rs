//! The lines of `--json`.

use serde::Serialize;
use serde_json::json;
use smithers_core::Outcome;
use smithers_report::text;

use super::ChangedFiles;
use crate::launcher::REFUSED;

pub fn line(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).unwrap_or_default();
    format!("{}\n", text::safe_json(&json))
}

pub fn outcome(outcome: &Outcome, files: &ChangedFiles) -> String {
    let Outcome { execution_id, iterations, steps, spend, duration, .. } = outcome;
    let mut fields = json!({
        "event": "outcome",
        "status": super::summary::status(outcome),
        "exit_code": outcome.exit_code(),
        "reason": outcome.reason(),
        "execution": execution_id,
        "iterations": iterations,
        "steps": steps,
        "caught": outcome.caught,
        "loops": outcome.loops,
        "spend": spend,
        "duration_ms": duration.as_millis() as u64,
    });
    files.add_to(&mut fields);
    line(&fields)
}

pub fn refusal(reason: &str) -> String {
    early("refused", REFUSED, reason)
}

pub fn abandoned(code: u8) -> String {
    early("interrupted", code, "stopped without waiting")
}

fn early(status: &str, code: u8, reason: &str) -> String {
    line(&json!({ "event": "outcome", "status": status, "exit_code": code, "reason": reason }))
}

/// Stands for output that a stuck reader did not take.
pub fn dropped(bytes: usize) -> String {
    line(&json!({ "event": "dropped", "bytes": bytes }))
}
