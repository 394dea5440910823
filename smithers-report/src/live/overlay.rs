//! Keeping a frame at the bottom of a terminal, below all else that is printed.

const ERASE_BELOW: &str = "\x1b[J";
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

/// The rows that a terminal is showing. The cursor is at the end of the last.
#[derive(Default)]
pub struct Overlay {
    drawn: Vec<String>,
}

impl Overlay {
    /// The bytes that erase the rows, print `text`, and draw `frame` below it.
    pub fn update(&mut self, text: &[u8], frame: Vec<String>) -> Vec<u8> {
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

    /// Gives the rows up without erasing them, for when another program has written below them.
    pub fn forget(&mut self) {
        self.drawn.clear();
    }
}
