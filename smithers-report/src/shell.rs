//! Commands for people to paste into a shell.

use std::ffi::OsStr;
use std::path::Path;

use smithers_db::{Question, Seq};

/// `word` as a shell reads it back.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,+@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// The arguments by which the `smithers` command finds `run`, with `database` if it needs telling.
///
/// ```
/// use smithers_report::shell::target;
///
/// assert_eq!(target("r1", Some("/my runs.db".as_ref())), "r1 --db '/my runs.db'");
/// ```
pub fn target(run: &str, database: Option<&Path>) -> String {
    match database {
        Some(path) => format!("{} --db {}", quote(run), quote(path)),
        None => quote(run),
    }
}

/// The command that returns the run at [`target`] to its files from before an undo.
pub fn how_to_return(target: &str, undo: Seq) -> String {
    format!("smithers undo {target} --return {undo}")
}

/// The commands that answer a question of the run at [`target`], each on a line of its own.
pub fn how_to_answer(question: &Question, request: Seq, target: &str) -> String {
    let named = format!("{target} --request {request}");
    match question {
        Question::Approval { .. } => format!("smithers approve {named}\nsmithers deny {named}"),
        Question::Answer { .. } => format!("smithers answer {named} VALUE"),
    }
}
