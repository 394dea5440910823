//! Running a worktree's `setup`, as an attempt with a transcript.

use std::path::Path;

use smithers_context::supervision;
use smithers_core::Halt;
use smithers_core::engine::{Attempt, Step};
use smithers_db::Entry;
use smithers_process::limits::COMMAND_TIMEOUT;
use smithers_process::{Ending, Process};

use crate::command::env_without_redirections;
use crate::limits::SETUP_TAIL_LINES;

pub(super) async fn run_setup(step: &Step, line: &str, dir: &Path) -> Result<(), Halt> {
    let attempt = step.attempt("setup").await?;
    let result = run(step, &attempt, line, dir).await;
    attempt.end(result)
}

async fn run(step: &Step, attempt: &Attempt, line: &str, dir: &Path) -> Result<(), Halt> {
    let supervision = supervision(step);
    attempt.log(Entry::Prompt { text: line.to_owned() }).await?;
    let process = Process::shell(line)
        .with_dir(dir)
        .with_env(env_without_redirections())
        .with_timeout(COMMAND_TIMEOUT);
    let mut capture = process.start_capture(&supervision)?;
    let mut logged = 0;
    while let Some(text) = capture.next_lines().await {
        logged += text.len();
        // A journal that cannot be written interrupts the run, which stops the process.
        _ = attempt.log(Entry::Output { text }).await;
    }
    let captured = capture.finish().await?;
    if let Some(rest) = captured.output.get(logged..).filter(|rest| !rest.is_empty()) {
        attempt.log(Entry::Output { text: rest.to_owned() }).await?;
    }

    match captured.ending {
        ending if ending.success() => Ok(()),
        Ending::Stopped => Err(Halt::Interrupted),
        _ if supervision.stop.is_requested() => Err(Halt::Interrupted),
        ending => {
            let lines: Vec<_> = captured.output.lines().collect();
            let tail = lines[lines.len().saturating_sub(SETUP_TAIL_LINES)..].join("\n");
            let text =
                format!("the worktree's `setup`, `{line}`, {ending}; mend it, then resume\n{tail}");
            Err(Halt::fail(text.trim_end()))
        }
    }
}
