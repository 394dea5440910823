//! Everything that the launcher shows or asks.
//!
//! Events update the [`RunView`] and become lines on stderr. On a terminal the relay that carries
//! stderr draws the live view below them.

mod files;
mod frame;
mod input_line;
mod json;
mod lines;
mod questions;
mod relay;
mod run_view;
mod screen;
mod streams;
mod summary;

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use smithers_core::{Event, Outcome};
use smithers_db::Db;
use smithers_report::style::{ALERT, BAD, Painter};
use smithers_report::text;
use tokio::runtime::Handle;

pub use self::files::ChangedFiles;
use self::lines::Verbosity;
use self::questions::QuestionQueue;
use self::run_view::RunView;
use self::screen::Screen;
use self::streams::Streams;
use super::flags::Flags;
use super::invocation::Invocation;

/// How long the process, with its run over, waits for a reader that takes nothing.
const READER_TIMEOUT: Duration = Duration::from_secs(5);
const ABANDON_TIMEOUT: Duration = Duration::from_millis(100);

/// Whether stdout and stderr were both a terminal. It is first read before they are redirected.
pub static ON_TERMINAL: LazyLock<bool> =
    LazyLock::new(|| io::stdout().is_terminal() && io::stderr().is_terminal());

#[derive(Clone)]
pub struct Output {
    view: Arc<Mutex<RunView>>,
    streams: Arc<Streams>,
    verbosity: Verbosity,
    painter: Painter,
}

impl Output {
    /// Takes over stdout and stderr until [`close`](Self::close).
    pub fn start(flags: &Flags) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let verbosity = match (*ON_TERMINAL && !is_dumb, flags.quiet || flags.json) {
            (_, true) => Verbosity::Quiet,
            (true, false) => Verbosity::Live,
            (false, false) => Verbosity::Plain,
        };
        let declines_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let painter = Painter::new(io::stderr().is_terminal() && !is_dumb && !declines_colour);
        let view = Arc::new(Mutex::new(RunView::new(flags.db.clone())));
        let screen =
            (verbosity == Verbosity::Live).then(|| Screen::new(Arc::clone(&view), painter));
        Self { view, streams: Arc::new(Streams::take(flags.json, screen)), verbosity, painter }
    }

    /// What shows the events of the run in `db`, and asks its questions.
    pub fn observer(&self, db: Db, runtime: Handle) -> impl Fn(&Event) + Send + Sync + use<> {
        let output = self.clone();
        let questions = QuestionQueue::new(self.clone(), db, runtime);
        move |event| {
            if let Event::Committed = event {
                return;
            }
            let mut view = output.view.lock();
            view.note(event);
            let line = lines::describe(event, &view, output.verbosity, output.painter);
            if line.is_some() {
                view.note_logged(event);
            }
            drop(view);
            if let Some(line) = line {
                output.print(&line);
            }
            output.streams.json(|| json::line(event));
            questions.note(event);
        }
    }

    /// Says that the first signal was heard.
    pub fn stopping(&self) {
        if self.verbosity != Verbosity::Quiet {
            let text = "ending the running steps; press Ctrl-C to exit at once";
            let line = lines::stamped(&self.view.lock(), self.painter, ALERT, "stop", text);
            self.print(&line);
        }
    }

    pub fn outcome(&self, outcome: &Outcome, files: &ChangedFiles, invocation: &Invocation) {
        let mut view = self.view.lock();
        view.close();
        let text =
            summary::summary(outcome, files, &view, invocation, self.verbosity, self.painter);
        drop(view);
        self.print(&text);
        self.streams.json(|| json::outcome(outcome, files));
    }

    /// Says why nothing was run.
    pub fn refusal(&self, refusal: &anyhow::Error) {
        let reason = format!("{refusal:#}");
        self.view.lock().close();
        self.print(&format!("{} {}\n", self.painter.paint(BAD, "error:"), text::safe(&reason)));
        self.streams.json(|| json::refusal(&reason));
    }

    /// Delivers what is still on its way.
    pub fn close(&self) {
        _ = io::stdout().flush();
        self.streams.close(READER_TIMEOUT);
    }

    /// Ends the process now, but leaves the terminal in order.
    pub fn abandon(&self, code: u8) -> ! {
        self.view.lock().close();
        self.streams.json(|| json::abandoned(code));
        self.streams.close(ABANDON_TIMEOUT);
        std::process::exit(code.into())
    }

    fn print(&self, text: &str) {
        _ = io::stderr().write_all(text.as_bytes());
    }
}
