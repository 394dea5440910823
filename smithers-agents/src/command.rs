//! A shell line or a program as a step.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smithers_core::engine::{Attempt, Step, StepOptions, step};
use smithers_core::{Callback, Cause, Failure, Halt, Workflow, component};
use smithers_db::inspect::Setback;
use smithers_git::{Changes, change_files, changes_of};

use crate::agent::{BoxFuture, Entry, Event, EventSink};
use crate::executor::{AttemptId, Job, notice_redaction, use_executor};
use crate::facts;
use crate::limits::{COMMAND_TIMEOUT, FAILURE_LINES, MAX_FAILURE_BYTES};
use crate::process::{Captured, Ending, Env, Process};
use smithers_context::{step_dir, supervision, supervision_with_env};

/// What a [`Command`] runs: text is a line of `sh`, and a list is a program with its arguments.
#[derive(Clone, Debug, PartialEq)]
pub enum CommandLine {
    /// A line of `sh`.
    Shell(String),
    /// A program and its arguments, which no shell sees. Use this for text from agents or users.
    Argv(Vec<String>),
}

impl From<String> for CommandLine {
    fn from(line: String) -> Self {
        Self::Shell(line)
    }
}

impl From<&String> for CommandLine {
    fn from(line: &String) -> Self {
        line.clone().into()
    }
}

impl From<&str> for CommandLine {
    fn from(line: &str) -> Self {
        line.to_owned().into()
    }
}

impl<S: AsRef<str>> From<&[S]> for CommandLine {
    fn from(words: &[S]) -> Self {
        Self::Argv(words.iter().map(|word| word.as_ref().to_owned()).collect())
    }
}

impl<S: AsRef<str>> From<Vec<S>> for CommandLine {
    fn from(words: Vec<S>) -> Self {
        words.as_slice().into()
    }
}

impl<S: AsRef<str>, const N: usize> From<[S; N]> for CommandLine {
    fn from(words: [S; N]) -> Self {
        words.as_slice().into()
    }
}

impl CommandLine {
    /// The process that runs it. `None` if it is empty, which a shell would call a success.
    pub fn process(&self) -> Option<Process> {
        match self {
            Self::Shell(line) => (!line.trim().is_empty()).then(|| Process::shell(line)),
            Self::Argv(words) => words.split_first().map(|(name, args)| Process::new(name, args)),
        }
    }

    /// Whether the shell ended because a program that this line names is not on the `PATH`.
    ///
    /// One that is missing further down, in a script or a test, may be a mistake that an agent can
    /// mend.
    fn lacks_program(&self, result: &CommandResult) -> bool {
        const NOT_FOUND: i32 = 127;
        let Self::Shell(line) = self else { return false };
        if result.exit_code != Some(NOT_FOUND) {
            return false;
        }
        // As in `/bin/sh: 1: cargo: not found`.
        let complaint = result.tail(1);
        let mut parts = complaint.rsplit(": ");
        let Some(problem) = parts.next() else { return false };
        let Some(program) = parts.next() else { return false };
        let mut words = line.split(|c: char| c.is_whitespace() || "&|;()".contains(c));
        problem.ends_with("not found")
            && !program.contains('/')
            && words.any(|word| word == program)
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(line) => f.write_str(line),
            Self::Argv(words) => f.write_str(&words.join(" ")),
        }
    }
}

/// How a [`Command`] ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CommandResult {
    /// Standard output and error, in order. If it timed out or was killed, a last line says so.
    pub output: String,
    /// Its exit code. `None` if it timed out or was killed.
    pub exit_code: Option<i32>,
    /// What it did to the files.
    #[serde(default)]
    pub changes: Changes,
}

impl CommandResult {
    /// Whether it exited with code 0.
    pub fn success(&self) -> bool {
        self.exit_code == Some(0)
    }

    /// The last `lines` lines of the output, without the final line break.
    pub fn tail(&self, lines: usize) -> String {
        let text = self.output.trim_end_matches(['\r', '\n']);
        let Some(breaks) = lines.checked_sub(1) else { return String::new() };
        let start = text.rmatch_indices('\n').nth(breaks).map_or(0, |(at, _)| at + 1);
        text[start..].to_owned()
    }
}

impl From<Captured> for CommandResult {
    fn from(Captured { mut output, ending, .. }: Captured) -> Self {
        if ending.code().is_none() {
            let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
            output += &format!("{gap}[the command {ending}]\n");
        }
        Self { output, exit_code: ending.code(), changes: Changes::default() }
    }
}

/// The [cause](Failure::cause) of the failure of a [`Command`] that ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CommandFailure {
    /// What was run.
    pub command: String,
    /// How it ended.
    pub result: CommandResult,
}

impl Cause for CommandFailure {
    const NAME: &'static str = "command";
}

impl fmt::Display for CommandFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let command = &self.command[..self.command.floor_char_boundary(MAX_FAILURE_BYTES)];
        match self.result.exit_code {
            Some(code) => write!(f, "`{command}` {}", Ending::Exited(code))?,
            None => write!(f, "`{command}` did not finish")?,
        }
        let tail = self.result.tail(FAILURE_LINES);
        let start = tail.ceil_char_boundary(tail.len().saturating_sub(MAX_FAILURE_BYTES));
        if start < tail.len() {
            write!(f, ":\n{}", &tail[start..])?;
        }
        Ok(())
    }
}

/// Runs a shell line or a program, with nothing on its standard input and without the agents' keys.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use {smithers_agents::*, smithers_core::*};
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// smithers::run(workflow! {
///     let tests = <Command run="echo 2 failed; exit 1" allow_failure />;
///     assert_eq!((tests.success(), tests.tail(1)), (false, "2 failed".into()));
///     <Command run={["echo", &tests.output]} />
/// })
/// .await?;
/// # Ok(()) }
/// ```
#[component]
pub fn Command(
    /// A line of `sh`, or a program and its arguments.
    #[prop(into)]
    run: CommandLine,
    /// Its directory, which may be relative to [`use_dir`](crate::use_dir).
    dir: Option<PathBuf>,
    /// Changes to its environment.
    #[prop(into, default)]
    env: Env,
    /// How long it may take. The default is [`COMMAND_TIMEOUT`].
    #[prop(default = COMMAND_TIMEOUT)]
    timeout: Duration,
    /// Gives a result, instead of failing, when it exits with an error, times out or is killed.
    allow_failure: bool,
    /// After a crash in the middle of it, a kill or a timeout, resume asks for `--retry` or
    /// `--skip`.
    once: bool,
    /// Checks the result. Its error fails the step, so a resume runs the command again. If the
    /// command is marked `once` and has succeeded, the resume asks first.
    validate: Option<Callback<CommandResult>>,
    /// Receives the result.
    on_finished: Option<Callback<CommandResult>>,
    /// Observes a failure, which goes on up regardless.
    on_error: Option<Callback<Failure>>,
) -> Workflow<CommandResult> {
    let inputs = once.then(|| {
        format!("{run}\n{}\n{}", step_dir(dir.as_ref()).display(), serde_json::json!(env))
    });
    step(StepOptions { on_finished, on_error, once, inputs, quick: false }, async move |step| {
        let empty = || setup_fault("the command is empty; give `run` something to run");
        let dir = step_dir(dir.as_ref());
        let process = run.process().ok_or_else(empty)?;
        let process = process.with_dir(&dir).with_env(env).with_timeout(timeout);
        // `change_files` stores this before the command starts.
        let mut attempt = step.queue_attempt("command")?;
        let mut result = execute(&step, &attempt, &run, &process, allow_failure, once).await;
        if let (Ok(ended), Some(validate)) = (&result, &validate) {
            result = step.call(validate, ended.clone()).await.and(result);
        }
        if let Ok(result) = &result
            && !result.success()
        {
            attempt.warn(Setback::Exited(result.exit_code.map(i64::from)).to_string());
        }
        attempt.end(result)
    })
}

async fn execute(
    step: &Step,
    attempt: &Attempt,
    line: &CommandLine,
    process: &Process,
    allow_failure: bool,
    once: bool,
) -> Result<CommandResult, Halt> {
    let supervision = supervision_with_env(step, &supervision(step), &process.env);
    let command = supervision.secrets.redact(&line.to_string());
    attempt.log(Entry::Prompt { text: command.clone() }).await?;
    let number = step.recall(facts::ENDED_ATTEMPTS)?.unwrap_or(0) + 1;
    let id = AttemptId::new(step, number);
    let events = &mut Transcript(attempt);
    let job = Job { id, step, once, supervision: &supervision, events };
    let executor = use_executor()?;
    let dir = step_dir(process.dir.as_ref());
    let work = async {
        let captured = executor.run_command(process, job).await;
        // The step can still fail, as in `validate`, but the command has had its effect.
        if once && captured.as_ref().is_ok_and(|it| it.ending == Ending::Exited(0)) {
            step.outcome_unknown();
        }
        captured
    };
    let captured = change_files(step, &dir, work).await?;
    let changes = changes_of(step).await?;
    step.remember(facts::ENDED_ATTEMPTS, &number)?;

    let captured = captured.map_err(setup_fault)?;
    // Shells pass on a signal as 128 plus its number.
    let was_cut_short = !matches!(captured.ending, Ending::Exited(0..=128));
    // At a shutdown the command may get its signal at the same moment as the engine.
    if was_cut_short && supervision.stop.is_requested() {
        return Err(Halt::Interrupted);
    }
    if was_cut_short && once {
        step.outcome_unknown();
        // With `allow_failure` or a `<Try>` the run goes on, and no resume will ask.
        step.lasting_notice(
            "it is marked `once` and did not finish, so it may have had its effect",
        );
    }
    let result = CommandResult { changes, ..CommandResult::from(captured) };
    if result.success() || allow_failure {
        notice_redaction(step, &result.output);
        return Ok(result);
    }
    let is_setup_fault = line.lacks_program(&result);
    let failure = Failure::caused_by(&CommandFailure { command, result });
    Err(Halt::Failed(if is_setup_fault { failure.into_setup_fault() } else { failure }))
}

fn setup_fault(message: impl Into<String>) -> Halt {
    Halt::Failed(Failure::new(message).into_setup_fault())
}

struct Transcript<'a>(&'a Attempt);

impl EventSink for Transcript<'_> {
    fn send(&mut self, event: Event) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Event::Entry(entry) = event {
                // A journal that cannot be written interrupts the run, which stops the command.
                let _ = self.0.log(entry).await;
            }
        })
    }
}
