//! The last words of a run.

use std::collections::HashSet;

use smithers_core::{Failure, Outcome};
use smithers_db::{Millis, Status, branch_record, display};

use super::board::Board;
use super::lines::{self, Detail};
use super::style::{Colour, Style};
use crate::launcher::invocation::Invocation;

/// How many failures are told in full.
const FAILURES: usize = 5;
/// How many loops have their end told.
const LOOPS: usize = 10;

pub fn status(outcome: &Outcome) -> String {
    if outcome.is_refused() { "refused".into() } else { outcome.status().to_string() }
}

pub fn summary(
    outcome: &Outcome,
    board: &Board,
    invocation: &Invocation,
    detail: Detail,
    style: Style,
) -> String {
    let mut lines = Vec::from_iter((detail != Detail::Quiet).then(String::new));
    let note = style.paint(Colour::Yellow, "note:");
    let notices = board.notices.iter().filter(|text| !board.just_logged.contains(*text));
    lines.extend(notices.map(|text| format!("{note} {}", indented(text).trim_start())));

    if detail != Detail::Quiet || outcome.exit_code() != 0 {
        let colour = match outcome.status() {
            Status::Completed | Status::Stopped => Colour::Green,
            Status::Failed => Colour::Red,
            _ => Colour::Yellow,
        };
        let mut totals = lines::totals(outcome.iterations, outcome.steps, &outcome.spend);
        if outcome.caught > 0 {
            let caught = format!("{} caught", lines::counted(outcome.caught, "failure"));
            totals += &format!("; {}", style.paint(Colour::Yellow, caught));
        }
        lines.push(format!(
            "{} after {}: {totals}",
            style.paint(colour, status(outcome)),
            display::duration(outcome.duration.as_millis() as Millis),
        ));
        lines.extend(loop_ends(outcome));
        match outcome.failure().map(Failure::all) {
            Some(failures) => {
                let told = failures.iter().take(FAILURES);
                lines.extend(told.flat_map(|failure| explain(failure, board, style)));
                if let more @ 1.. = failures.len().saturating_sub(FAILURES) {
                    let id = board.target();
                    lines.push(format!("… and {more} more, which `smithers show {id}` lists"));
                }
            }
            None => lines.extend(outcome.reason().as_deref().map(indented)),
        }
        lines.extend(next_step(outcome, invocation));
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

/// A line for each outermost loop, except one whose limit is told as the run's failure.
fn loop_ends(outcome: &Outcome) -> Vec<String> {
    let failures = outcome.failure().map(Failure::all).unwrap_or_default();
    let failed: HashSet<_> = failures.iter().filter_map(Failure::path).collect();
    let ends: Vec<_> = outcome.loops.iter().filter(|end| !failed.contains(&*end.path)).collect();

    let mut told = Vec::new();
    for end in ends.iter().take(LOOPS) {
        told.push(indented(&lines::about(&end.path, &format!("the loop {}", end.reason))));
    }
    if ends.len() > LOOPS {
        told.push(format!("  … and {} more, which `--json` lists", ends.len() - LOOPS));
    }
    told
}

/// The step and its place in the source, the cause, and the last output that the cause leaves out.
fn explain(failure: &Failure, board: &Board, style: Style) -> Vec<String> {
    let path = failure.path().filter(|path| !path.is_empty());
    let place = failure.location().map(|place| format!(" at {place}")).unwrap_or_default();
    let heading = path.map(|path| style.paint(Colour::Bold, lines::one_line(path)) + &place);
    let cause = indented(failure.message());

    let tail = board.tails.iter().find(|(failed, _)| Some(&**failed) == path).map(|(_, tail)| tail);
    let tail = tail.filter(|tail| tail.back().is_some_and(|last| !cause.contains(last.trim())));
    let quoted = tail.into_iter().flatten().flat_map(|text| text.lines());
    let quoted = quoted.map(|line| format!("  {} {line}", style.paint(Colour::Dim, "|")));
    heading.into_iter().chain([cause]).chain(quoted).collect()
}

fn next_step(outcome: &Outcome, invocation: &Invocation) -> Option<String> {
    let (advice, flags): (_, &[_]) = match (outcome.status(), outcome.failure()) {
        // A refusal says how to go on itself.
        (status, _) if status.is_final() || outcome.is_refused() => return None,
        _ if !invocation.database.exists() => return None,
        (Status::Exhausted, Some(_)) => ("To go on", &["--more-iterations", "5"]),
        (Status::Exhausted, None) => ("To go on, raise the limit and resume", &[]),
        _ => ("To resume", &[]),
    };
    let mut flags = flags.to_vec();
    // `--resume` alone would accept whichever branch the user is on by then.
    if branch_record(&invocation.database, &outcome.execution_id).exists() {
        flags.insert(0, "--same-branch");
    }
    let command = invocation.resume_command(&outcome.execution_id, &flags);
    Some(format!("{advice}:\n  {}", display::safe(&command)))
}

fn indented(text: &str) -> String {
    format!("  {}", display::safe(text).trim_end().replace('\n', "\n  "))
}
