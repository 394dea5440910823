//! Stored text and figures as people read them, the same in every view of a run.

mod commands;
mod paths;
mod typed;

use std::borrow::Cow;

use serde_json::Value;
use unicode_width::UnicodeWidthChar;

pub use commands::{how_to_answer, quote, target};
pub use paths::{JOINT, is_landmark, landmarks};
pub use typed::{InvalidJson, parse_answer, parse_value, wants_text};

use crate::{Millis, Question, Spend, Usage, Waiting};

const ESCAPE: char = '\x1b';

/// `text` with nothing that a terminal would act on, but for newlines and tabs.
///
/// Colours and cursor movements are dropped. Any other control character, and any mark that
/// reorders text, becomes `�`, so that nothing can be hidden.
///
/// ```
/// use smithers_db::display::safe;
///
/// assert_eq!(safe("\x1b[31mred\x1b[0m\r\nnext\rline"), "red\nnext\nline");
/// assert_eq!(safe("\x1b]0;title\x07 \u{202e}txt.exe"), "�]0;title� �txt.exe");
/// ```
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    let (mut clean, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((at, found)) = rest.char_indices().find(|&(_, c)| is_active(c)) {
        clean.push_str(&rest[..at]);
        rest = &rest[at + found.len_utf8()..];
        match (found, after_control_sequence(rest)) {
            (ESCAPE, Some(after)) => rest = after,
            ('\r', _) if rest.starts_with('\n') => {}
            ('\r', _) => clean.push('\n'),
            _ => clean.push(char::REPLACEMENT_CHARACTER),
        }
    }
    Cow::Owned(clean + rest)
}

/// Whether a terminal would do more with `c` than show it or move on.
pub fn is_active(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && c != '\n' && c != '\t')
}

/// What follows the `[1;31m` or the like with which `text` begins.
fn after_control_sequence(text: &str) -> Option<&str> {
    let end = text.strip_prefix('[')?.trim_start_matches(|c| matches!(c, '0'..='?'));
    end.strip_prefix(|c| matches!(c, '@'..='~'))
}

/// `text` made [`safe`] and put on one line of at most `columns`, ending in `…` if it was cut.
///
/// ```
/// use smithers_db::display::line;
///
/// assert_eq!(line(" two\n  lines ", 20), "two lines");
/// assert_eq!(line("日本語のテキスト", 8), "日本語…");
/// ```
pub fn line(text: &str, columns: usize) -> String {
    cut(&safe(text).split_whitespace().collect::<Vec<_>>().join(" "), columns).into_owned()
}

/// The start of `text` that fits in `columns`, ending in `…` if that is not all of it.
pub fn cut(text: &str, columns: usize) -> Cow<'_, str> {
    match (fitting(text.chars(), columns) == text.len(), columns.checked_sub(1)) {
        (true, _) => Cow::Borrowed(text),
        (false, Some(room)) => Cow::Owned(format!("{}…", &text[..fitting(text.chars(), room)])),
        (false, None) => Cow::Borrowed(""),
    }
}

/// Like [`cut`], but keeps the end, which is what tells paths apart.
///
/// ```
/// assert_eq!(smithers_db::display::cut_start("Ralph/#2/Claude", 10), "…#2/Claude");
/// ```
pub fn cut_start(text: &str, columns: usize) -> Cow<'_, str> {
    let start = |room| text.len() - fitting(text.chars().rev(), room);
    match (start(columns), columns.checked_sub(1)) {
        (0, _) => Cow::Borrowed(text),
        (_, Some(room)) => Cow::Owned(format!("…{}", &text[start(room)..])),
        (_, None) => Cow::Borrowed(""),
    }
}

/// The columns that one line of [`safe`] text takes.
pub fn width(text: &str) -> usize {
    text.chars().map(char_width).sum()
}

fn char_width(c: char) -> usize {
    // This selector makes the character before it a wide emoji.
    if c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(0) }
}

/// How many bytes of `characters` fit in `columns`.
fn fitting(characters: impl Iterator<Item = char>, columns: usize) -> usize {
    let fit = characters.scan(columns, |room, c| {
        *room = room.checked_sub(char_width(c))?;
        Some(c.len_utf8())
    });
    fit.sum()
}

/// A length of time in its two largest units.
///
/// ```
/// let shown = [-5, 40, 4_250, 59_999, 61_000, 7_500_000, 90_000_000].map(smithers_db::display::duration);
/// assert_eq!(shown, ["0ms", "40ms", "4.2s", "59s", "1m 01s", "2h 05m", "1d 01h"]);
/// ```
pub fn duration(length: Millis) -> String {
    match length / 1000 {
        ..=0 => format!("{}ms", length.max(0)),
        s @ 1..10 => format!("{s}.{}s", length % 1000 / 100),
        s @ 10..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m {:02}s", s / 60, s % 60),
        s @ 3600..86_400 => format!("{}h {:02}m", s / 3600, s / 60 % 60),
        s => format!("{}d {:02}h", s / 86_400, s / 3600 % 24),
    }
}

/// A count of tokens, rounded down to a few digits.
///
/// ```
/// let shown = [999, 12_345, 999_999, 2_500_000].map(smithers_db::display::tokens);
/// assert_eq!(shown, ["999", "12.3k", "999.9k", "2.5M"]);
/// ```
pub fn tokens(count: u64) -> String {
    let (tenths, unit) = match count {
        ..1000 => return count.to_string(),
        1000..1_000_000 => (count / 100, 'k'),
        _ => (count / 100_000, 'M'),
    };
    format!("{}.{}{unit}", tenths / 10, tenths % 10)
}

/// An amount in US dollars, or `unknown`.
///
/// ```
/// let shown = [Some(1.5), Some(0.0004), Some(0.0), None].map(smithers_db::display::dollars);
/// assert_eq!(shown, ["$1.50", "<$0.01", "$0.00", "unknown"]);
/// ```
pub fn dollars(amount: Option<f64>) -> String {
    match amount.filter(|amount| amount.is_finite()) {
        Some(amount) if amount > 0.0 && amount < 0.005 => "<$0.01".into(),
        Some(amount) => format!("${amount:.2}"),
        None => "unknown".into(),
    }
}

/// What one call has cost, as [`cost`] shows it.
pub fn call_cost(usage: &Usage) -> String {
    let mut spend = Spend::default();
    spend.add(usage);
    cost(&spend)
}

/// What calls have cost: `$0.55`, `~$0.55` if part is an estimate, `$0.55 + 1 unpriced`, or
/// `unknown` if none has a price.
pub fn cost(spend: &Spend) -> String {
    let mark = if spend.estimated_usd > 0.0 { "~" } else { "" };
    let known = format!("{mark}{}", dollars(Some(spend.cost_usd)));
    match spend.unpriced_calls {
        0 => known,
        unpriced if unpriced == spend.calls => dollars(None),
        unpriced => format!("{known} + {unpriced} unpriced"),
    }
}

/// A wait as it stands at `now`, on one [`safe`] line of any length.
///
/// ```
/// use smithers_db::{Question, Waiting, display};
///
/// let mut wait = Waiting { reason: "usage limit".into(), until: Some(95_000), question: None };
/// assert_eq!(display::waiting(&wait, 5_000), "usage limit (1m 30s left)");
/// wait.question = Some(Question::Approval { prompt: "Ship\nit?".into() });
/// assert_eq!(display::waiting(&wait, 99_000), "needs approval (time is up): Ship it?");
/// ```
pub fn waiting(waiting: &Waiting, now: Millis) -> String {
    let left = match waiting.until.map(|until| until.saturating_sub(now)) {
        None => String::new(),
        Some(..=0) => " (time is up)".into(),
        Some(left) => format!(" ({} left)", duration(left)),
    };
    let text = match &waiting.question {
        None => format!("{}{left}", waiting.reason),
        Some(Question::Approval { prompt }) => format!("needs approval{left}: {prompt}"),
        Some(Question::Answer { prompt, .. }) => format!("needs an answer{left}: {prompt}"),
    };
    line(&text, usize::MAX)
}

/// The argument that says most about a tool call. It is not yet [`safe`].
pub fn subject(input: &Value) -> &str {
    let telling = ["command", "cmd", "file_path", "pattern", "path", "url", "query", "description"];
    let named = telling.into_iter().find_map(|name| input.get(name)?.as_str());
    let changed = || input["changes"][0]["path"].as_str();
    let any = || input.as_object()?.values().find_map(Value::as_str);
    named.or_else(changed).or_else(any).or(input.as_str()).unwrap_or_default()
}
