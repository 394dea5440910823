//! The text of a prompt: taking off the source's indentation, and finding what to interpolate.

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// Dedents the source of a string literal that starts at `column`, counted from 0.
///
/// Its later lines lose the indentation that they share, up to the column where the text begins.
/// If the text begins on the line after the quote, that line break goes too.
pub fn dedent(source: &str, column: usize) -> String {
    let (Some(open), Some(close)) = (source.find('"'), source.rfind('"')) else {
        return source.into();
    };
    let Some((first, rest)) = source[open + 1..close].split_once('\n') else {
        return source.into();
    };
    let indents = || rest.split('\n').filter(|line| !line.trim().is_empty()).map(indentation);
    let begins_below = first.trim().is_empty();
    let limit = if begins_below { usize::MAX } else { column + open + 1 };
    let shared = indents().min().unwrap_or(limit).min(limit);

    let rest = rest.split('\n').map(|line| &line[indentation(line).min(shared)..]);
    let lines: Vec<_> = Some(first).filter(|_| !begins_below).into_iter().chain(rest).collect();
    [&source[..=open], &lines.join("\n"), &source[close..]].concat()
}

#[derive(Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Value { code: String, format: String },
}

pub fn pieces(mut text: &str) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    let mut plain = String::new();
    while let Some(at) = text.find(['{', '}']) {
        plain.push_str(&text[..at]);
        let (brace, rest) = text[at..].split_at(1);
        text = match (brace, rest.strip_prefix(brace)) {
            (_, Some(rest)) => {
                plain.push_str(brace);
                rest
            }
            ("}", None) => return Err("this prompt has a `}` with no `{`".into()),
            (_, None) => {
                let (value, rest) = value(rest).ok_or("this prompt has a `{` with no `}`")?;
                if matches!(&value, Piece::Value { code, .. } if code.trim_start().starts_with('"'))
                {
                    return Err("this looks like JSON, but braces interpolate".into());
                }
                if let Piece::Value { code, format } = &value
                    && !is_format(format)
                {
                    return Err(format!("`{{{code}:{format}}}` is not a value with a format"));
                }
                pieces.extend([Piece::Text(std::mem::take(&mut plain)), value]);
                rest
            }
        };
    }
    pieces.push(Piece::Text(plain + text));
    pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
    Ok(pieces)
}

/// Whether it could follow the colon in `format!`, or is `json`. Unlike there, a space is no
/// format, so that `{count: 1}` is not quietly taken for one.
fn is_format(format: &str) -> bool {
    let aligned = format.char_indices().take(2).filter(|(_, c)| "<^>".contains(*c)).last();
    let rest = aligned.map_or(format, |(at, _)| &format[at + 1..]);
    let (sizes, style) = rest.rsplit_once('$').unwrap_or(("", rest));
    let is_size = |c: char| c.is_ascii_digit() || "+-#.".contains(c);
    let styles = ["", "?", "x?", "X?", "x", "X", "o", "b", "e", "E", "p"];
    format == "json"
        || (sizes.chars().all(|c| is_size(c) || c.is_alphanumeric() || "_$".contains(c))
            && styles.contains(&style.trim_start_matches(is_size)))
}

/// How many letters after a `'` are part of a character literal. After a lifetime's, none are.
fn rest_of_character(text: &str) -> usize {
    let first = if text.starts_with('\\') { 2 } else { 1 };
    if text.chars().nth(first) == Some('\'') { first + 1 } else { 0 }
}

/// The first `{name}` or `{name.field}`, apart from those that mean something to a shell, git,
/// curl or a regular expression.
pub fn placeholder(text: &str) -> Option<&str> {
    text.match_indices('{').find_map(|(at, _)| {
        let (before, (inside, _)) = (&text[..at], text[at + 1..].split_once('}')?);
        let is_foreign = before.ends_with(['$', '@', '^', '%', '{'])
            || ["\\p", "\\P", "\\x"].iter().any(|escape| before.ends_with(escape));
        let is_name =
            |part: &str| syn::parse_str::<syn::Ident>(part).is_ok_and(|name| name == part);
        (!is_foreign && inside.split('.').all(is_name)).then_some(inside)
    })
}

/// Reads up to the brace that closes an interpolation, and gives what follows it too.
fn value(text: &str) -> Option<(Piece, &str)> {
    let mut depth = 0_usize;
    let mut quoted = false;
    let mut letters = text.char_indices().peekable();
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' if quoted => _ = letters.next(),
            '"' => quoted = !quoted,
            _ if quoted => {}
            '\'' => letters.by_ref().take(rest_of_character(&text[at + 1..])).for_each(drop),
            ':' if letters.next_if(|(_, next)| *next == ':').is_some() => {}
            ':' | '}' if depth == 0 => {
                let (format, rest) = text[at..].split_once('}')?;
                let format = format.strip_prefix(':').unwrap_or(format).to_owned();
                return Some((Piece::Value { code: text[..at].to_owned(), format }, rest));
            }
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_dedented_up_to_where_the_text_begins() {
        assert_eq!(dedent("\"a\n     b\n\n       c\"", 4), "\"a\nb\n\n  c\"");
        assert_eq!(dedent("\"a\n         b\"", 4), "\"a\n    b\"");
        assert_eq!(dedent("r#\"a\n       b\"#", 4), "r#\"a\nb\"#");
    }

    #[test]
    fn lines_left_of_the_quote_keep_their_places_among_themselves() {
        assert_eq!(dedent("\"a\n  b\n    c\"", 20), "\"a\nb\n  c\"");
    }

    #[test]
    fn text_that_begins_below_the_quote_loses_that_line_break() {
        assert_eq!(dedent("\"\n    a\n      b\n  \"", 20), "\"a\n  b\n\"");
    }

    #[test]
    fn an_escaped_line_break_is_not_dedented() {
        assert_eq!(dedent(r#""a\n    b""#, 8), r#""a\n    b""#);
    }

    #[test]
    fn formats_are_told_from_the_fields_of_an_object() {
        for format in ["", "#?", " >4", "é^+08.2e", "<<w$.p$", "#010x", ".2", "w$?", "json"] {
            assert!(is_format(format), "{format}");
        }
        for format in [" true", " 1", "true", "1, b: 2", ">json", " [$x]"] {
            assert!(!is_format(format), "{format}");
        }
    }

    #[test]
    fn values_may_hold_any_character() {
        for code in [r#"a.trim_matches('"')"#, "a.find('(')", "'}'", r"f('\'', '{')", "f::<'a>()"] {
            let value = Piece::Value { code: code.into(), format: String::new() };
            assert_eq!(pieces(&format!("{{{code}}}")), Ok(vec![value]));
        }
    }

    #[test]
    fn a_placeholder_is_told_from_the_braces_of_other_languages() {
        assert_eq!(placeholder("lint ${HOME}/{file}"), Some("file"));
        assert_eq!(placeholder("ticket/{ticket.id}"), Some("ticket.id"));
        let commands = ["awk '{print $1}'", "awk '{ print }'", "ls {a,b} {a..z} {}", "{ ls; }"];
        let others = ["HEAD^{tree} @{u}", "%{http_code}", "{{name}}", r"\p{L} a{2}", r#"{"a": 1}"#];
        for text in commands.into_iter().chain(others) {
            assert_eq!(placeholder(text), None, "{text}");
        }
    }

    #[test]
    fn values_may_hold_calls_paths_and_strings() {
        let value =
            |code: &str, format: &str| Piece::Value { code: code.into(), format: format.into() };
        assert_eq!(
            pieces(r#"{{{a.join("}: ")}}} {u8::MAX:>4}{b:?}"#).unwrap(),
            [
                Piece::Text("{".into()),
                value(r#"a.join("}: ")"#, ""),
                Piece::Text("} ".into()),
                value("u8::MAX", ">4"),
                value("b", "?"),
            ]
        );
    }
}
