//! Events as lines of a log.

use smithers_core::{Event, Resumed};
use smithers_db::{Spend, Usage, display, now};

use super::board::Board;
use super::style::{Colour, Style};

/// How much of an error or a question goes on its line.
const COLUMNS: usize = 200;
/// The widest path that a terminal shows whole.
const PATH_COLUMNS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only what a person has to act on.
    Quiet,
    /// What has ended, as the live view shows what is open.
    Live,
    Plain,
}

/// The line for `event`, which `board` has already noted.
pub fn describe(event: &Event, board: &Board, detail: Detail, style: Style) -> Option<String> {
    // A log in a file keeps whole paths, which can be searched for.
    let name = |path: &str| if detail == Detail::Live { brief(path) } else { one_line(path) };
    let (colour, verb, text) = match event {
        Event::WaitStarted { request, path, waiting } => {
            let why = display::waiting(waiting, now());
            let mut text = about(&name(path), &display::cut(&why, COLUMNS));
            match &waiting.question {
                Some(question) => {
                    text += "\n";
                    text += &display::how_to_answer(question, *request, &board.target());
                }
                None if detail == Detail::Quiet => return None,
                None => {}
            }
            (Colour::Yellow, "wait", text)
        }
        _ if detail == Detail::Quiet => return None,
        Event::Started { execution, resumed: None } => {
            (Colour::Bold, "run", format!("execution {execution}"))
        }
        Event::Started { execution, resumed: Some(past) } => {
            let Resumed { status, steps, iterations, spend } = past;
            let totals = totals(*iterations, *steps, spend);
            (
                Colour::Bold,
                "run",
                format!("resuming {status} execution {execution}: {totals} so far"),
            )
        }
        Event::Iteration { path, iteration, limit } => {
            (Colour::Cyan, "loop", about(&name(path), &format!("iteration {iteration} of {limit}")))
        }
        Event::StepStarted { path, .. } if detail == Detail::Plain => {
            (Colour::Dim, "start", name(path))
        }
        Event::StepEnded { path, duration_ms, usage, error, .. } => {
            let spent = usage.as_ref().map(spent).unwrap_or_default();
            let step = format!("{} ({}{spent})", name(path), display::duration(*duration_ms));
            match error {
                None => (Colour::Green, "done", step),
                Some(error) if error == "interrupted" => (Colour::Yellow, "stop", step),
                Some(error) => (Colour::Red, "fail", format!("{step}: {}", first_line(error))),
            }
        }
        Event::Caught { origin, message, .. } => {
            (Colour::Yellow, "catch", about(&name(origin), &first_line(message)))
        }
        Event::Notice { path, text, .. } => (Colour::Yellow, "note", about(&name(path), text)),
        _ => return None,
    };
    Some(stamped(board, style, colour, verb, &text))
}

fn first_line(error: &str) -> String {
    let cause = error.lines().next().unwrap_or_default().trim_end_matches(':');
    display::line(cause, COLUMNS)
}

/// Later lines of `text` are indented, so that none can pass for a line of the log.
pub fn stamped(board: &Board, style: Style, colour: Colour, verb: &str, text: &str) -> String {
    let seconds = board.elapsed() / 1000;
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    let time = style.paint(Colour::Dim, format_args!("{hours}:{minutes:02}:{seconds:02}"));
    let verb = style.paint(colour, format_args!("{verb:<5}"));
    format!("{time} {verb} {}\n", display::safe(text).replace('\n', "\n              "))
}

/// `text` after the path that it is about, if there is one.
pub fn about(path: &str, text: &str) -> String {
    if path.is_empty() { text.to_owned() } else { format!("{}: {text}", one_line(path)) }
}

/// Keys and names are the user's or an agent's text.
pub fn one_line(path: &str) -> String {
    display::safe(path).replace(['\n', '\t'], " ")
}

/// `path` on one line, cut down to its landmarks if it is long.
pub fn brief(path: &str) -> String {
    if display::width(path) <= PATH_COLUMNS {
        return one_line(path);
    }
    let (above, own) = display::landmarks(path);
    one_line(&(above + own))
}

/// Such as `2 iterations, 5 steps, 12.3k tokens, cost $0.40`.
pub fn totals(iterations: u64, steps: u64, spend: &Spend) -> String {
    let (tokens, cost) = (display::tokens(spend.tokens()), display::cost(spend));
    let (iterations, steps) = (counted(iterations, "iteration"), counted(steps, "step"));
    format!("{iterations}, {steps}, {tokens} tokens, cost {cost}")
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn spent(usage: &Usage) -> String {
    let cost = usage.charged_usd().map_or("cost unknown".into(), |_| display::call_cost(usage));
    format!(", {} tokens, {cost}", display::tokens(usage.tokens()))
}

#[test]
fn a_long_path_is_shortened_only_on_a_terminal() {
    let path = "Orchestration/Parallel/for/[docs]/Worktree/Deliver/Ralph";
    let event = Event::Iteration { path: path.into(), iteration: 1, limit: 5 };
    let line = |detail| describe(&event, &Board::new(None), detail, Style::new(false)).unwrap();
    assert!(line(Detail::Live).ends_with(" loop  [docs] › Ralph: iteration 1 of 5\n"));
    assert!(line(Detail::Plain).contains(path));
    assert_eq!(brief("Review/if/Claude"), "Review/if/Claude");
}
