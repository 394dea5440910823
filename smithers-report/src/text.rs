//! Making untrusted text safe for a terminal, and fitting it to a width.

use std::borrow::Cow;

use unicode_width::UnicodeWidthChar;

const ESCAPE: char = '\x1b';

/// `text` with nothing that a terminal would act on, but for newlines and tabs.
///
/// Colours and cursor movements are dropped. Any other control character, and any mark that
/// reorders text, becomes `�`, so that nothing can be hidden.
///
/// ```
/// use smithers_report::text::safe;
///
/// assert_eq!(safe("\x1b[31mred\x1b[0m\r\nnext\rline"), "red\nnext\nline");
/// assert_eq!(safe("\x1b]0;title\x07 \u{202e}txt.exe"), "�]0;title� �txt.exe");
/// ```
pub fn safe(text: &str) -> Cow<'_, str> {
    if is_printable_ascii(text) || !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    let mut clean = String::with_capacity(text.len());
    let mut rest = text;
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

/// `json` with an escape for each character that [`safe`] would replace, so it means the same.
///
/// ```
/// assert_eq!(smithers_report::text::safe_json("[1, \"a\u{202e}\"]"), r#"[1, "a\u202e"]"#);
/// ```
pub fn safe_json(json: &str) -> Cow<'_, str> {
    if !json.contains(is_active) {
        return Cow::Borrowed(json);
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_active(character) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// Most text is, and this is far quicker than decoding it.
pub(crate) fn is_printable_ascii(text: &str) -> bool {
    // Without an early exit, the compiler checks many bytes at once.
    text.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte))
}

/// Whether a terminal would do more with `c` than show it or move on.
fn is_active(c: char) -> bool {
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
/// use smithers_report::text::line;
///
/// assert_eq!(line(" two\n  lines ", 20), "two lines");
/// assert_eq!(line("日本語のテキスト", 8), "日本語…");
/// ```
pub fn line(text: &str, columns: usize) -> String {
    cut(&safe(text).split_whitespace().collect::<Vec<_>>().join(" "), columns).into_owned()
}

/// The start of `text` that fits in `columns`, ending in `…` if that is not all of it.
pub fn cut(text: &str, columns: usize) -> Cow<'_, str> {
    if fitting(text.chars(), columns) == text.len() {
        return Cow::Borrowed(text);
    }
    let Some(room) = columns.checked_sub(1) else { return Cow::Borrowed("") };
    let end = fitting(text.chars(), room);
    Cow::Owned(format!("{}…", &text[..end]))
}

/// Like [`cut`], but keeps the end, which is what tells paths apart.
///
/// ```
/// assert_eq!(smithers_report::text::cut_start("Ralph/#2/Claude", 10), "…#2/Claude");
/// ```
pub fn cut_start(text: &str, columns: usize) -> Cow<'_, str> {
    if fitting(text.chars().rev(), columns) == text.len() {
        return Cow::Borrowed(text);
    }
    let Some(room) = columns.checked_sub(1) else { return Cow::Borrowed("") };
    let start = text.len() - fitting(text.chars().rev(), room);
    Cow::Owned(format!("…{}", &text[start..]))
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
    let mut used = 0;
    let mut bytes = 0;
    for character in characters {
        used += char_width(character);
        if used > columns {
            break;
        }
        bytes += character.len_utf8();
    }
    bytes
}
