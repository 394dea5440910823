//! Following the log in which a CLI keeps what it does not print.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde_json::Value;

use crate::json;

/// A log of JSON lines that a CLI is still writing, and may not have created yet.
pub(crate) struct Log {
    path: PathBuf,
    reader: Option<BufReader<File>>,
    /// A line that was only partly written when it was read.
    line: Vec<u8>,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, reader: None, line: Vec::new() }
    }

    /// The next whole record whose text has one of `markers`. Other lines are not parsed.
    pub fn next_record(&mut self, markers: &[&str]) -> Option<Value> {
        if self.reader.is_none() {
            self.reader = Some(BufReader::new(File::open(&self.path).ok()?));
        }
        let reader = self.reader.as_mut()?;
        while reader.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            let line = std::mem::take(&mut self.line);
            let has = |marker: &&str| memchr::memmem::find(&line, marker.as_bytes()).is_some();
            if markers.iter().any(has)
                && let Ok(record) = json::parse(&String::from_utf8_lossy(&line))
            {
                return Some(record);
            }
        }
        None
    }
}
