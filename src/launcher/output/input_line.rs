//! The last rows of the live view, where an answer is typed.

use std::io;

use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};
use smithers_report::text;

use super::screen::is_foreground;

/// The question that is being answered.
#[derive(Clone)]
pub struct Subject {
    /// The step that asks, on one line.
    pub path: String,
    /// What it asks, on one line.
    pub prompt: String,
}

/// An answer that is being typed. The live view shows it, so while this exists the terminal's own
/// echo is off.
pub struct InputLine {
    /// Shown again, as the question itself may have scrolled away.
    subject: Subject,
    label: &'static str,
    pub typed: String,
    modes: Termios,
}

impl InputLine {
    pub fn open(subject: Subject, label: &'static str) -> io::Result<Self> {
        let modes = tcgetattr(io::stdin())?;
        let mut raw = modes.clone();
        raw.local_modes -= LocalModes::ECHO | LocalModes::ICANON;
        raw.special_codes[SpecialCodeIndex::VMIN] = 1;
        raw.special_codes[SpecialCodeIndex::VTIME] = 0;
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { subject, label, typed: String::new(), modes })
    }

    pub fn rows(&self, columns: usize) -> [String; 2] {
        let Subject { path, prompt } = &self.subject;
        let subject = format!("{}: {prompt}", text::cut_start(path, columns / 2));
        let input = format!("{}{}", self.label, self.typed);
        let input = text::cut_start(&input, columns.saturating_sub(1));
        [text::cut(&subject, columns).into_owned(), input.into_owned()]
    }
}

impl Drop for InputLine {
    fn drop(&mut self) {
        // A shell that took the terminal back has set its own modes.
        if is_foreground(io::stdin()) {
            _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.modes);
        }
    }
}
