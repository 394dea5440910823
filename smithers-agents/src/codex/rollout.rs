//! Codex's session file, which has running usage and denied calls. The CLI prints usage only when a
//! turn succeeds, and denied calls never.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::denials::denial;
use crate::agent::{Denial, Log, Usage};
use crate::json::{self, count, text};

/// Sessions are filed under year, month and day.
const FOLDER_DEPTH: usize = 3;
/// Lines with none of these are not worth parsing.
const MARKERS: &[&str] = &["\"token_", "\"task_started\"", "_call\"", "_call_output\""];

#[derive(Default)]
pub(super) struct Rollout {
    sessions: PathBuf,
    file_suffix: String,
    log: Option<Log>,
    pub has_sandbox: bool,
    /// The conversation's usage so far, if it is news.
    pub total: Option<Usage>,
    /// Whether `total` is from the records of model calls. The counts that Codex prints start
    /// again from zero after the context has overflowed.
    pub is_total_recorded: bool,
    /// The calls of the latest turn that have no output yet.
    open_calls: Vec<Value>,
    pub has_calls: bool,
    /// The denied calls of the latest turn.
    pub denied: Vec<Denial>,
}

impl Rollout {
    pub fn new(home: &Path, thread: &str) -> Self {
        Self {
            sessions: home.join("sessions"),
            file_suffix: format!("{thread}.jsonl"),
            ..Self::default()
        }
    }

    /// Whether the conversation already holds `text`.
    pub fn holds(&self, text: &str) -> bool {
        let escaped = json::escaped(text);
        let Some(Ok(file)) = self.path().map(File::open) else { return false };
        BufReader::new(file).lines().map_while(Result::ok).any(|line| line.contains(&escaped))
    }

    fn path(&self) -> Option<PathBuf> {
        find(&self.sessions, &self.file_suffix, FOLDER_DEPTH)
    }

    /// Takes in the lines written since the last call.
    pub fn read_on(&mut self) {
        if self.log.is_none() {
            self.log = self.path().map(Log::new);
        }
        while let Some(record) = self.log.as_mut().and_then(|log| log.next_record(MARKERS)) {
            self.take_in(&record["payload"]);
        }
    }

    fn take_in(&mut self, payload: &Value) {
        if let Some(counts) = payload.get("thread_token_usage") {
            self.total = Some(usage(counts));
            self.is_total_recorded = true;
        }
        match text(&payload["type"]) {
            "token_count" if !self.is_total_recorded => {
                if let Some(counts) = payload["info"].get("total_token_usage") {
                    self.total = Some(usage(counts));
                }
            }
            "task_started" => {
                self.open_calls.clear();
                self.has_calls = false;
                self.denied.clear();
            }
            "function_call" | "custom_tool_call" => {
                self.has_calls = true;
                self.open_calls.push(payload.clone());
            }
            "function_call_output" | "custom_tool_call_output" => {
                let is_its_call = |call: &Value| call["call_id"] == payload["call_id"];
                if let Some(index) = self.open_calls.iter().position(is_its_call) {
                    let call = self.open_calls.swap_remove(index);
                    self.denied.extend(denial(&call, payload, self.has_sandbox));
                }
            }
            _ => {}
        }
    }
}

/// Codex counts cached tokens among the input tokens.
pub(super) fn usage(counts: &Value) -> Usage {
    let cache_write_tokens = count(&counts["cache_write_input_tokens"]);
    let cache_read_tokens = count(&counts["cached_input_tokens"]);
    let cached = cache_write_tokens.saturating_add(cache_read_tokens);
    Usage {
        input_tokens: count(&counts["input_tokens"]).saturating_sub(cached),
        output_tokens: count(&counts["output_tokens"]),
        cache_write_tokens,
        cache_read_tokens,
        ..Usage::default()
    }
}

/// Searches the newest folders first.
fn find(dir: &Path, suffix: &str, depth: usize) -> Option<PathBuf> {
    let mut paths: Vec<PathBuf> =
        dir.read_dir().ok()?.flatten().map(|entry| entry.path()).collect();
    paths.sort_unstable();
    paths.into_iter().rev().find_map(|path| match depth {
        0 => path.to_string_lossy().ends_with(suffix).then_some(path),
        _ => find(&path, suffix, depth - 1),
    })
}
