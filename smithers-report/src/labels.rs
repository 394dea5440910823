//! Short descriptions of steps and waits.

use smithers_db::engine::StepPath;
use smithers_db::inspect::OutlineNode;
use smithers_db::{Millis, Question, Waiting};

use crate::figures::duration;
use crate::text::{line, safe};

/// A path on one [`safe`] line. Its keys and names are a user's or an agent's text.
pub fn one_line(path: &str) -> String {
    if crate::text::is_printable_ascii(path) {
        return path.to_owned();
    }
    safe(path).replace(['\n', '\t'], " ")
}

/// The name of the workflow's function, given its whole path, or of its crate if that is `main`.
pub fn workflow(function: &str) -> &str {
    function.rsplit("::").find(|part| *part != "main").unwrap_or("workflow")
}

/// A path cut down to its keys, iterations and names, and the step's own label.
pub fn abbreviated(path: &str) -> String {
    let (above, own) = StepPath::new(path).abbreviate();
    above + own
}

/// Containers that hold only one another, as one label and the innermost of them.
pub fn chain(mut node: &OutlineNode) -> (String, &OutlineNode) {
    let mut label = node.label.clone();
    while let ([only], 0) = (&node.children[..], node.hidden)
        && only.standing == node.standing
        && !only.children.is_empty()
    {
        label.extend([StepPath::DISPLAY_SEPARATOR, &only.label]);
        node = only;
    }
    (label, node)
}

/// Why a run ended, with the path that it may begin with [`abbreviated`].
pub fn brief_reason(reason: &str) -> String {
    match reason.split_once(": ") {
        Some((path, cause)) if path.starts_with(char::is_uppercase) && !path.contains(' ') => {
            format!("{}: {cause}", abbreviated(path))
        }
        _ => reason.into(),
    }
}

/// A wait as it stands at `now`, on one [`safe`] line of any length.
///
/// ```
/// use smithers_db::{Question, Waiting};
/// use smithers_report::labels;
///
/// let mut wait = Waiting { reason: "usage limit".into(), until: Some(95_000), question: None };
/// assert_eq!(labels::waiting(&wait, 5_000), "usage limit (1m 30s left)");
/// wait.question = Some(Question::Approval { prompt: "Ship\nit?".into() });
/// assert_eq!(labels::waiting(&wait, 99_000), "needs approval (time is up): Ship it?");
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

#[test]
fn only_a_leading_path_is_shortened() {
    assert_eq!(brief_reason("Ralph/#2/if/Command: exit 1"), "#2 › Command: exit 1");
    assert_eq!(brief_reason("cannot use /a/b: full"), "cannot use /a/b: full");
}
