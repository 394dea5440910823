//! Keeping the live view below everything else that is printed.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::termios::{tcgetpgrp, tcgetwinsize};
use smithers_report::live::{self, Overlay};
use smithers_report::style::Painter;

use super::run_view::RunView;

pub struct Screen {
    view: Arc<Mutex<RunView>>,
    painter: Painter,
    overlay: Overlay,
    /// The author has printed part of a line, which the view must not erase.
    is_mid_line: bool,
}

impl Screen {
    pub fn new(view: Arc<Mutex<RunView>>, painter: Painter) -> Self {
        Self { view, painter, overlay: Overlay::default(), is_mid_line: false }
    }

    /// What to write to `terminal` so that it shows `text`, and then the view as it is now.
    pub fn compose(&mut self, text: &[u8], terminal: &File) -> Vec<u8> {
        if let Some(&last) = text.last() {
            self.is_mid_line = last != b'\n';
        }
        if !is_foreground(terminal) {
            // The rows above the cursor are the shell's by now.
            self.overlay.forget();
            return text.to_vec();
        }
        let size = tcgetwinsize(terminal).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (columns, rows) = size.map_or((80, 24), |size| (size.ws_col, size.ws_row));
        let frame =
            if self.is_mid_line { Vec::new() } else { self.frame(columns.into(), rows.into()) };
        self.overlay.update(text, frame)
    }

    /// The live view, and below it the answer that is being typed. The last row is the cursor's.
    fn frame(&self, columns: usize, rows: usize) -> Vec<String> {
        let view = self.view.lock();
        if view.is_closed || view.execution.is_empty() {
            return Vec::new();
        }
        let mut frame = live::draw(&view.scene(), columns, rows, self.painter);
        match &view.prompt {
            Some(prompt) => frame.extend(prompt.rows(columns)),
            None => frame.push(String::new()),
        }
        frame
    }
}

/// False for a background job, which is stopped if it reads the terminal or sets its modes.
pub fn is_foreground(terminal: impl AsFd) -> bool {
    tcgetpgrp(terminal).ok().is_none_or(|group| group == rustix::process::getpgrp())
}
