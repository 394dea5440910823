//! The colours of terminal output, named for what they mean.

use std::fmt::{self, Display};

use anstyle::AnsiColor;
pub use anstyle::Style;

/// Ordinary text.
pub const PLAIN: Style = Style::new();
/// Names and totals.
pub const BOLD: Style = Style::new().bold();
/// Details.
pub const DIM: Style = Style::new().dimmed();
/// What succeeded.
pub const GOOD: Style = AnsiColor::Green.on_default();
/// What failed.
pub const BAD: Style = AnsiColor::Red.on_default();
/// What is running.
pub const BUSY: Style = AnsiColor::Cyan.on_default();
/// What needs attention.
pub const ALERT: Style = AnsiColor::Yellow.on_default();

/// Applies styles, or leaves them out where colour is not wanted.
#[derive(Clone, Copy, Debug)]
pub struct Painter {
    has_colour: bool,
}

impl Painter {
    /// A painter that applies styles only if `has_colour`.
    pub fn new(has_colour: bool) -> Self {
        Self { has_colour }
    }

    /// `text` in `style`. It does not make the text [safe](crate::text::safe).
    pub fn paint(self, style: Style, text: impl Display) -> String {
        self.styled(style, text).to_string()
    }

    /// [`paint`](Self::paint) for text that becomes part of a longer string.
    pub fn styled(self, style: Style, text: impl Display) -> impl Display {
        fmt::from_fn(move |f| {
            if self.has_colour { write!(f, "{style}{text}{style:#}") } else { write!(f, "{text}") }
        })
    }
}

#[test]
fn a_style_is_reset_after_its_text_and_left_out_without_colour() {
    assert_eq!(Painter::new(true).paint(BAD, "no"), "\x1b[31mno\x1b[0m");
    assert_eq!(Painter::new(false).paint(BAD, "no"), "no");
}
