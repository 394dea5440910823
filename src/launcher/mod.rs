//! What `#[smithers::main]` runs: read the command line, choose an execution, run it and report.

mod advice;
mod branch;
mod budgets;
mod choose;
mod flags;
mod fork;
mod invocation;
mod output;
mod panics;
mod signals;

use std::pin::Pin;
use std::process::ExitCode;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use smithers_core::__private::{About, NodeFuture, component};
use smithers_core::{Event, Halt, Outcome, Runner};
use tokio::runtime::{Builder, Runtime};

use self::branch::Recorder;
use self::choose::Choice;
use self::invocation::Invocation;
use self::output::{ChangedFiles, Output};
use self::signals::Signals;

/// The exit code for bad arguments, and for an execution that cannot be taken up.
const REFUSED: u8 = 2;
/// Polling a tree recurses through its depth. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 64 << 20;

type Body = Pin<Box<dyn Future<Output = Result<NodeFuture<'static>, Halt>> + Send>>;

/// The whole `main` of the workflow with this name, whose parameters are a `P`.
pub fn launch<P: clap::Parser>(workflow: &str, body: impl FnOnce(P) -> Body) -> ExitCode {
    let parsed = Invocation::parse(workflow, P::command(), std::env::args_os().collect())
        .and_then(|(invocation, matches)| Ok((invocation, P::from_arg_matches(&matches)?)));
    match parsed {
        Ok((invocation, parameters)) => run(&invocation, body(parameters)).into(),
        Err(error) => error.exit(),
    }
}

fn run(invocation: &Invocation, body: Body) -> u8 {
    let output = Output::start(&invocation.flags);
    let code = match supervise(invocation, body, &output) {
        Ok((outcome, files)) => {
            output.outcome(&outcome, &files, invocation);
            outcome.exit_code()
        }
        Err(refusal) => {
            output.refusal(&refusal);
            REFUSED
        }
    };
    output.close();
    code
}

/// This thread only watches, so it hears signals even while the workflow blocks its own.
fn supervise(
    invocation: &Invocation,
    body: Body,
    output: &Output,
) -> Result<(Outcome, ChangedFiles)> {
    let runner = invocation.flags.runner()?.word_remedies(advice::as_flag);
    panics::redact_messages(runner.secrets());
    let watcher = Builder::new_current_thread().enable_all().build().context("cannot start")?;
    let workers = Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build();
    let workers = workers.context("cannot start")?;
    let outcome = watcher.block_on(async {
        signals::survive_file_size_limit()?;
        let mut choice = choose::choose(invocation).await?;
        let runner = budgets::keep(runner, invocation.launch.clone(), &mut choice).await?;
        let db = choice.db.clone();
        let recorder = Recorder::start(&db, &invocation.launch.dir)?;
        let secrets = runner.secrets();
        let outcome = execute(runner, choice, body, &workers, output).await;
        if let Some(recorder) = recorder {
            recorder.stop().await;
        }
        let files = match &outcome {
            Ok(outcome) if !outcome.is_refused() => {
                let db = db.with_execution(&outcome.execution_id);
                ChangedFiles::read(&db, &invocation.launch.dir, &secrets).await
            }
            _ => ChangedFiles::default(),
        };
        // Everything is durable already; this only folds the log into the file.
        _ = db.close().await;
        Ok((outcome?, files))
    });
    // A blocking call that the workflow left behind must not keep the process alive.
    workers.shutdown_background();
    outcome
}

async fn execute(
    runner: Runner,
    choice: Choice,
    body: Body,
    workers: &Runtime,
    output: &Output,
) -> Result<Outcome> {
    let Choice { db, launch_lock, notices } = choice;
    let mut signals = Signals::listen()?;
    let observe = output.observer(db.clone(), workers.handle().clone());
    let until_started = Mutex::new(Some((launch_lock, notices)));
    let runner = runner.db(db).observe(move |event| {
        observe(event);
        // The execution now has its own lock, and other launchers can find it.
        if let Event::Started { .. } = event
            && let Some((_launch_lock, notices)) = until_started.lock().take()
        {
            for notice in &notices {
                observe(notice);
            }
        }
    });

    let interrupter = runner.interrupter();
    let workflow = component(About { name: None, scopes_keys: true }, body);
    // A thread of its own is woken more directly after each commit than a runtime's task is.
    let runtime = workers.handle().clone();
    let run = runner.run(workflow);
    let mut run = workers.spawn_blocking(move || runtime.block_on(run));
    let ended = tokio::select! {
        ended = &mut run => ended,
        signal = signals.first() => {
            interrupter.interrupt(signal);
            output.stopping();
            tokio::select! {
                ended = run => ended,
                signal = signals.interrupt() => output.abandon(128 + signal),
            }
        }
    };
    Ok(ended.context("the engine broke down")?.unwrap_or_else(Outcome::from))
}
