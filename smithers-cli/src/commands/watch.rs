//! `watch`: the live view of a run that another process is running.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use smithers_db::inspect::{Inspection, Progress};
use smithers_db::{Millis, Seq};
use smithers_report::live::{self, Overlay, Scene};
use smithers_report::{labels, shell, text};

use super::{Console, RunArg, show};
use crate::follow::{self, Follower};
use crate::runs;
use crate::terminal::Out;

/// How many loops and transcripts are read, which is well over the rows that a frame has.
const DETAILS: u32 = 100;
/// The size of a terminal that does not tell its own.
const DEFAULT_SIZE: (usize, usize) = (80, 24);

pub(super) async fn run(run: &RunArg, console: &mut Console) -> Result<ExitCode> {
    let mut run = console.inspect(run).await?;
    let mut follower = Follower::new();
    let mut view = View::new();
    // A reader that has left must not pass for a run that has succeeded.
    let unwritable = |error: io::Error| anyhow!("cannot write the view: {error}");
    while run.is_live() {
        let progress = run.progress(DETAILS).await?;
        let now = console.clock.now().as_millisecond();
        view.show(&run, &progress, now, &mut console.out).map_err(unwritable)?;
        run = follower.next(&run).await?;
    }

    let out = &mut console.out;
    _ = out.bytes(&view.overlay.update(&[], Vec::new()));
    _ = show::print_standing(out, &run, console.clock, show::MAX_WAITS);
    _ = out.flush();
    Ok(follow::exit_code(&run).await?.into())
}

struct View {
    /// Whether frames replace one another. Otherwise one is printed when the open work has changed.
    is_live: bool,
    overlay: Overlay,
    /// The tasks and waits of the last frame that was printed.
    printed: Option<Vec<Seq>>,
    announced: HashSet<Seq>,
}

impl View {
    fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            is_live: io::stdout().is_terminal() && !is_dumb,
            overlay: Overlay::default(),
            printed: None,
            announced: HashSet::new(),
        }
    }

    fn show(
        &mut self,
        run: &Inspection,
        progress: &Progress,
        now: Millis,
        out: &mut Out,
    ) -> io::Result<()> {
        let questions = self.new_questions(run, now);
        if self.is_live {
            let size = terminal_size::terminal_size_of(io::stdout());
            let size =
                size.map_or(DEFAULT_SIZE, |(width, height)| (width.0.into(), height.0.into()));
            let mut frame = frame(run, progress, now, size, out);
            // The cursor's row.
            frame.push(String::new());
            out.bytes(&self.overlay.update(questions.as_bytes(), frame))?;
            return out.flush();
        }

        out.bytes(questions.as_bytes())?;
        let tasks = progress.attempts.iter().map(|attempt| attempt.task);
        let open = Some(tasks.chain(run.waits.iter().map(|wait| wait.request)).collect());
        if open != self.printed {
            self.printed = open;
            let frame = frame(run, progress, now, (out.columns, DEFAULT_SIZE.1), out);
            out.bytes((frame.join("\n") + "\n").as_bytes())?;
        }
        out.flush()
    }

    /// The questions that have not been announced yet, each with the commands that answer it.
    fn new_questions(&mut self, run: &Inspection, now: Millis) -> String {
        let mut lines = String::new();
        for (wait, question) in runs::unanswered(run) {
            if self.announced.insert(wait.request) {
                let path = labels::one_line(&wait.path);
                lines += &format!("{path}: {}\n", labels::waiting(&wait.waiting, now));
                let commands = shell::how_to_answer(question, wait.request, &runs::target(&run.db));
                for command in text::safe(&commands).lines() {
                    lines += &format!("  {command}\n");
                }
            }
        }
        lines
    }
}

fn frame(
    run: &Inspection,
    progress: &Progress,
    now: Millis,
    (columns, rows): (usize, usize),
    out: &Out,
) -> Vec<String> {
    let mut loops = BTreeMap::new();
    for open in &progress.loops {
        if let Some(limit) = open.limit {
            loops.insert(open.path.clone(), (open.iteration, limit));
        }
    }
    let entries = progress.attempts.iter().map(|attempt| attempt.last_entry.as_ref());
    let activities: Vec<_> = entries.map(|entry| entry.and_then(live::activity)).collect();
    let mut steps = Vec::new();
    for (attempt, activity) in progress.attempts.iter().zip(&activities) {
        steps.push(live::Step {
            path: &attempt.path,
            elapsed: (now - attempt.started_at).max(0),
            usage: attempt.usage,
            activity: activity.as_deref().unwrap_or_default(),
        });
    }
    let waits =
        run.waits.iter().map(|wait| live::Wait { path: &wait.path, waiting: &wait.waiting });
    let scene = Scene {
        now,
        elapsed: (now - run.execution.started_at.as_millisecond()).max(0),
        spend: progress.spend,
        done: run.steps,
        failed: progress.failed,
        steps,
        waits: waits.collect(),
        loops: &loops,
    };
    live::draw(&scene, columns, rows, out.painter)
}
