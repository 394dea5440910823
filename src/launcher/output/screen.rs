//! Keeping the live view below everything else that is printed.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::termios::{tcgetpgrp, tcgetwinsize};
use smithers_report::style::Painter;

use super::frame;
use super::run_view::RunView;

const ERASE_BELOW: &str = "\x1b[J";
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

pub struct Screen {
    view: Arc<Mutex<RunView>>,
    painter: Painter,
    /// The rows that are showing. The cursor is at the end of the last.
    drawn: Vec<String>,
    /// The author has printed part of a line, which the view must not erase.
    is_mid_line: bool,
}

impl Screen {
    pub fn new(view: Arc<Mutex<RunView>>, painter: Painter) -> Self {
        Self { view, painter, drawn: Vec::new(), is_mid_line: false }
    }

    /// What to write to `terminal` so that it shows `text`, and then the view as it is now.
    pub fn compose(&mut self, text: &[u8], terminal: &File) -> Vec<u8> {
        if let Some(&last) = text.last() {
            self.is_mid_line = last != b'\n';
        }
        if !is_foreground(terminal) {
            // The rows above the cursor are the shell's by now.
            self.drawn.clear();
            return text.to_vec();
        }
        let size = tcgetwinsize(terminal).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (columns, rows) = size.map_or((80, 24), |size| (size.ws_col, size.ws_row));
        let frame = if self.is_mid_line {
            Vec::new()
        } else {
            frame::draw(&self.view.lock(), columns.into(), rows.into(), self.painter)
        };
        if text.is_empty() && frame == self.drawn {
            return Vec::new();
        }
        let erase = match self.drawn.len() {
            0 => String::new(),
            1 => format!("\r{ERASE_BELOW}"),
            rows => format!("\r\x1b[{}A{ERASE_BELOW}", rows - 1),
        };
        let draw = if frame.is_empty() {
            String::new()
        } else {
            format!("{NO_WRAP}{}{WRAP}", frame.join("\n"))
        };
        self.drawn = frame;
        [erase.as_bytes(), text, draw.as_bytes()].concat()
    }
}

/// False for a background job, which is stopped if it reads the terminal or sets its modes.
pub fn is_foreground(terminal: impl AsFd) -> bool {
    tcgetpgrp(terminal).ok().is_none_or(|group| group == rustix::process::getpgrp())
}
