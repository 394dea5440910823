//! Codex's session file, which has running usage. The CLI prints usage only when a turn succeeds.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agent::Usage;
use crate::json::{self, count};

/// Sessions are filed under year, month and day.
const FOLDER_DEPTH: usize = 3;

pub(super) struct Rollout {
    sessions: PathBuf,
    file_suffix: String,
    reader: Option<BufReader<File>>,
    line: Vec<u8>,
}

impl Rollout {
    pub fn new(home: &Path, thread: &str) -> Self {
        Self {
            sessions: home.join("sessions"),
            file_suffix: format!("{thread}.jsonl"),
            reader: None,
            line: Vec::new(),
        }
    }

    /// Whether the conversation already holds `text`.
    pub fn holds(&self, text: &str) -> bool {
        let escaped = json::escaped(text);
        self.open().is_some_and(|reader| {
            reader.lines().map_while(Result::ok).any(|line| line.contains(&escaped))
        })
    }

    fn open(&self) -> Option<BufReader<File>> {
        File::open(find(&self.sessions, &self.file_suffix, FOLDER_DEPTH)?).ok().map(BufReader::new)
    }

    /// The latest total for the conversation among the lines written since the last call.
    pub fn new_total(&mut self) -> Option<Usage> {
        if self.reader.is_none() {
            self.reader = self.open();
        }
        let reader = self.reader.as_mut()?;
        let mut total = None;
        // A line that is still being written stays in `line` for the next call.
        while reader.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            if memchr::memmem::find(&self.line, b"\"token_count\"").is_some()
                && let Ok(record) = json::parse(&String::from_utf8_lossy(&self.line))
                && let Some(counts) = record["payload"]["info"].get("total_token_usage")
            {
                total = Some(usage(counts));
            }
            self.line.clear();
        }
        total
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
