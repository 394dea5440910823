//! Running a process to its end and keeping a bounded amount of what it printed.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::limits::MAX_OUTPUT_BYTES;
use crate::running::Running;
use crate::{Ending, Process, ProcessError, Supervision};

/// What a process printed, redacted, with invalid UTF-8 replaced, and how it ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Captured {
    /// How it ended. The output up to a timeout or a stop is kept.
    pub ending: Ending,
    /// Its output. Past the limit, a line that says how much is missing replaces the middle.
    pub output: String,
    /// Its standard error, if that was kept apart.
    pub stderr: String,
    /// How many bytes are missing from `output`. Check it before parsing.
    pub omitted_bytes: u64,
}

impl Captured {
    /// The whole output of a process, with its standard error merged in.
    pub fn new(ending: Ending, output: impl Into<String>) -> Self {
        Self { ending, output: output.into(), stderr: String::new(), omitted_bytes: 0 }
    }
}

impl Process {
    /// Runs to the end, keeping up to [`MAX_OUTPUT_BYTES`] of standard output and error in the
    /// order they were written.
    pub async fn capture(self, supervision: &Supervision) -> Result<Captured, ProcessError> {
        self.start_capture(supervision)?.finish().await
    }

    /// [`capture`](Self::capture), for a caller that follows the output.
    #[doc(hidden)]
    pub fn start_capture(self, supervision: &Supervision) -> Result<Capture, ProcessError> {
        Ok(Capture::new(Running::start(self, supervision, None)?, MAX_OUTPUT_BYTES))
    }

    /// Runs to the end, keeping up to `limit` bytes each of standard output and error. For output
    /// that will be parsed.
    pub async fn capture_apart(
        self,
        limit: usize,
        supervision: &Supervision,
    ) -> Result<Captured, ProcessError> {
        Capture::new(Running::start(self, supervision, Some(limit))?, limit).finish().await
    }
}

/// A running process whose output is being kept.
#[doc(hidden)]
pub struct Capture {
    running: Running,
    output: Excerpt,
    bytes_returned: usize,
}

impl Capture {
    fn new(running: Running, limit: usize) -> Self {
        Self { running, output: Excerpt::new(limit), bytes_returned: 0 }
    }

    /// The next whole lines of output. It gives `None` once the first half of the limit is full,
    /// since what follows may be omitted. So the lines, joined, are a prefix of
    /// [`Captured::output`].
    pub async fn next_lines(&mut self) -> Option<String> {
        while self.output.tail.is_empty() {
            let from = self.output.head.len();
            self.output.push(&self.running.read().await?);
            if let Some(newline) = memchr::memrchr(b'\n', &self.output.head[from..]) {
                let start = std::mem::replace(&mut self.bytes_returned, from + newline + 1);
                return Some(
                    String::from_utf8_lossy(&self.output.head[start..self.bytes_returned]).into(),
                );
            }
        }
        None
    }

    /// Reads the rest, and waits until the process is gone.
    pub async fn finish(mut self) -> Result<Captured, ProcessError> {
        while let Some(chunk) = self.running.read().await {
            self.output.push(&chunk);
        }
        let (ending, stderr) = self.running.finish().await?;
        Ok(Captured {
            ending,
            omitted_bytes: self.output.omitted,
            output: self.output.into_text(),
            stderr: stderr.into_text(),
        })
    }
}

/// The start and the end of a stream.
pub(crate) struct Excerpt {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Excerpt {
    pub fn new(limit: usize) -> Self {
        Self { half: limit.div_ceil(2), head: Vec::new(), tail: VecDeque::new(), omitted: 0 }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let (head, tail) = chunk.split_at(chunk.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
    }

    pub fn into_text(self) -> String {
        let mut bytes = self.head;
        if self.omitted > 0 {
            bytes.extend(format!("\n[{} bytes omitted]\n", self.omitted).bytes());
        }
        bytes.extend(self.tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
