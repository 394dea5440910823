//! Standard output. All text passes through here, so none of it can act on a terminal.

mod table;

use std::io::{self, BufWriter, Stdout, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde::Serialize;
use smithers_db::inspect::DisplayStatus;
use smithers_db::{Status, display};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const BUSY: Style = AnsiColor::Cyan.on_default();
pub const ALERT: Style = AnsiColor::Yellow.on_default();

/// Where lines are cut when no terminal says how wide it is.
const PIPED_COLUMNS: usize = 240;

pub struct Out {
    writer: BufWriter<Stdout>,
    colour: bool,
    pub columns: usize,
}

impl Out {
    pub fn new() -> Self {
        let size = terminal_size::terminal_size_of(io::stdout());
        Self {
            writer: BufWriter::with_capacity(1 << 16, io::stdout()),
            colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            columns: size.map_or(PIPED_COLUMNS, |(width, _)| width.0.into()),
        }
    }

    /// Writes part of a line.
    pub fn put(&mut self, style: Style, text: &str) -> io::Result<&mut Self> {
        let style = if self.colour { style } else { PLAIN };
        write!(self.writer, "{style}{}{style:#}", display::safe(text))?;
        Ok(self)
    }

    pub fn line(&mut self, style: Style, text: &str) -> io::Result<()> {
        self.put(style, text)?.writer.write_all(b"\n")
    }

    /// Writes each line of `text` after `margin`, so that none can pass for a line of ours.
    pub fn block(&mut self, margin: &str, style: Style, text: &str) -> io::Result<()> {
        display::safe(text).lines().try_for_each(|line| self.put(DIM, margin)?.line(style, line))
    }

    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.json_text(&serde_json::to_string_pretty(value)?)?.line(PLAIN, "")
    }

    /// Writes JSON exactly, with escapes for the characters that `put` would replace.
    pub fn json_text(&mut self, json: &str) -> io::Result<&mut Self> {
        let mut written = 0;
        for (at, found) in json.char_indices().filter(|&(_, c)| display::is_active(c)) {
            write!(self.writer, "{}\\u{:04x}", &json[written..at], u32::from(found))?;
            written = at + found.len_utf8();
        }
        self.writer.write_all(&json.as_bytes()[written..])?;
        Ok(self)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

pub fn status_style(status: Status) -> Style {
    match status {
        Status::Running => BUSY,
        Status::Completed | Status::Stopped => GOOD,
        Status::Failed => BAD,
        Status::Exhausted | Status::Interrupted => ALERT,
        Status::Cancelled => DIM,
    }
}

pub fn mark(standing: DisplayStatus) -> (Style, &'static str) {
    match standing {
        DisplayStatus::Running => (BUSY, "●"),
        DisplayStatus::Waiting => (ALERT, "◆"),
        DisplayStatus::Completed => (GOOD, "✓"),
        DisplayStatus::Failed => (BAD, "✗"),
        DisplayStatus::Interrupted => (ALERT, "○"),
    }
}
