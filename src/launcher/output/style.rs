//! Colour, where it is wanted.

use std::fmt::Display;

/// Each is its terminal code.
#[derive(Clone, Copy)]
pub enum Colour {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

#[derive(Clone, Copy, Default)]
pub struct Style {
    is_coloured: bool,
}

impl Style {
    pub fn new(terminal_has_colour: bool) -> Self {
        let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { is_coloured: terminal_has_colour && !is_declined }
    }

    pub fn paint(self, colour: Colour, text: impl Display) -> String {
        if self.is_coloured {
            format!("\x1b[{}m{text}\x1b[0m", colour as u8)
        } else {
            text.to_string()
        }
    }
}
