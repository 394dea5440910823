//! The lines of `--json`.

use serde::Serialize;
use serde_json::{Value, json};
use smithers_core::Outcome;
use smithers_report::text;

use super::ChangedFiles;
use crate::launcher::detach::Detached;
use crate::launcher::{ABANDONED, REFUSED};

pub fn line(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).unwrap_or_default();
    format!("{}\n", text::safe_json(&json))
}

pub fn outcome(outcome: &Outcome, files: &ChangedFiles) -> String {
    let mut fields = outcome_fields(outcome);
    fields["loops"] = json!(outcome.loops);
    files.add_to(&mut fields);
    line(&fields)
}

/// An outcome without its lists, which may be long.
pub fn outcome_fields(outcome: &Outcome) -> Value {
    let Outcome { execution_id, iterations, steps, spend, duration, .. } = outcome;
    json!({
        "event": "outcome",
        "status": super::summary::status(outcome),
        "exit_code": outcome.exit_code(),
        "reason": outcome.reason(),
        "execution": execution_id,
        "iterations": iterations,
        "steps": steps,
        "caught": outcome.caught,
        "spend": spend,
        "duration_ms": duration.as_millis() as u64,
    })
}

pub fn refusal(reason: &str) -> String {
    line(&early_fields("refused", REFUSED, reason))
}

pub fn abandoned(code: u8) -> String {
    line(&early_fields("interrupted", code, ABANDONED))
}

/// The outcome of a run that did not reach its own end.
pub fn early_fields(status: &str, code: u8, reason: &str) -> Value {
    json!({ "event": "outcome", "status": status, "exit_code": code, "reason": reason })
}

pub fn detached(Detached { execution, pid, log, .. }: &Detached) -> String {
    line(&json!({ "event": "detached", "execution": execution, "pid": pid, "log": log }))
}

/// Stands for output that a stuck reader did not take.
pub fn dropped(bytes: usize) -> String {
    line(&json!({ "event": "dropped", "bytes": bytes }))
}
