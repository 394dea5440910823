//! Reading a process line by line in bounded memory.

use crate::limits::{MAX_LINE_BYTES, MAX_STDERR_BYTES};
use crate::running::Running;
use crate::{Ending, Process, ProcessError, Supervision};

/// A running process whose standard output is read as lines. Dropping it ends the process.
pub struct Lines {
    running: Running,
    splitter: Splitter,
    overflowed: bool,
}

/// How a process that was read as [`Lines`] ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Exit {
    /// Why it ended.
    pub ending: Ending,
    /// Up to [`MAX_STDERR_BYTES`] of its standard error.
    pub stderr: String,
}

impl Exit {
    /// The exit of a process that printed nothing to standard error.
    pub fn new(ending: Ending) -> Self {
        Self { ending, stderr: String::new() }
    }
}

impl Process {
    /// Starts the process, as soon as there is room for it. It is held up while its lines are not
    /// being read. Needs a Tokio runtime.
    pub fn lines(self, supervision: &Supervision) -> Result<Lines, ProcessError> {
        let running = Running::start(self, supervision, Some(MAX_STDERR_BYTES))?;
        Ok(Lines { running, splitter: Splitter::default(), overflowed: false })
    }
}

impl Lines {
    /// The next line, redacted and without its line ending, or `None` once the process is gone.
    /// Cancel safe.
    pub async fn next(&mut self) -> Option<String> {
        while !self.overflowed {
            if let Some(line) = self.splitter.next_line() {
                return Some(line);
            }
            if self.splitter.unfinished_bytes() > MAX_LINE_BYTES {
                self.overflowed = true;
                self.splitter = Splitter::default();
                self.running.terminate(Ending::LineTooLong);
                break;
            }
            match self.running.read().await {
                Some(chunk) => self.splitter.push(&chunk),
                None => return self.splitter.last_line(),
            }
        }
        None
    }

    /// Queues a line for the standard input of a process that [keeps](Process::keeps_stdin) it.
    /// The line is lost if [`MAX_UNREAD_LINES`](crate::limits::MAX_UNREAD_LINES) are waiting.
    pub fn send(&mut self, line: String) {
        if let Some(input) = &self.running.input {
            let _ = input.try_send(line + "\n");
        }
    }

    /// Closes standard input, once what was sent has been written.
    pub fn close_input(&mut self) {
        self.running.input = None;
    }

    /// Whether the process is being ended, as for a stop or a timeout, or has been.
    pub fn is_cut_short(&self) -> bool {
        self.running.cut_short.is_requested()
    }

    /// Begins to end the process gracefully. What it prints meanwhile can still be read.
    pub fn end(&mut self) {
        self.running.terminate(Ending::Terminated);
    }

    /// Waits until the process is gone, discarding unread lines.
    pub async fn finish(self) -> Result<Exit, ProcessError> {
        let (ending, stderr) = self.running.finish().await?;
        Ok(Exit {
            ending: if self.overflowed { Ending::LineTooLong } else { ending },
            stderr: stderr.into_text(),
        })
    }
}

/// Cuts chunks into lines, looking at each byte once.
#[doc(hidden)]
#[derive(Default)]
pub struct Splitter {
    buffer: Vec<u8>,
    line_start: usize,
    searched: usize,
}

impl Splitter {
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.drain(..self.line_start);
        self.searched -= std::mem::take(&mut self.line_start);
        self.buffer.extend_from_slice(chunk);
    }

    pub fn next_line(&mut self) -> Option<String> {
        let Some(at) = memchr::memchr(b'\n', &self.buffer[self.searched..]) else {
            self.searched = self.buffer.len();
            return None;
        };
        let line = &self.buffer[self.line_start..self.searched + at];
        self.searched += at + 1;
        self.line_start = self.searched;
        Some(String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line)).into_owned())
    }

    /// What follows the last line ending.
    pub fn last_line(&mut self) -> Option<String> {
        if self.unfinished_bytes() > 0 {
            self.push(b"\n");
        }
        self.next_line()
    }

    fn unfinished_bytes(&self) -> usize {
        self.buffer.len() - self.line_start
    }
}
