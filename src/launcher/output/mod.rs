//! Everything that the launcher shows or asks.
//!
//! Events update the [`Board`] and become lines on stderr. On a terminal the relay that carries
//! stderr draws the board below them.

mod board;
mod json;
mod lines;
mod questions;
mod relay;
mod screen;
mod streams;
mod style;
mod summary;
mod view;

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use smithers_core::{Event, Outcome};
use smithers_db::{Db, display};
use tokio::runtime::Handle;

use self::board::Board;
use self::lines::Detail;
use self::questions::Asker;
use self::screen::Screen;
use self::streams::Streams;
use self::style::{Colour, Style};
use super::flags::Flags;
use super::invocation::Invocation;

/// How long the process, with its run over, waits for a reader that takes nothing.
const READER_PATIENCE: Duration = Duration::from_secs(5);
const HURRIED_PATIENCE: Duration = Duration::from_millis(100);

/// Whether stdout and stderr were both a terminal. It is first read before they are redirected.
pub static ON_TERMINAL: LazyLock<bool> =
    LazyLock::new(|| io::stdout().is_terminal() && io::stderr().is_terminal());

#[derive(Clone)]
pub struct Output {
    board: Arc<Mutex<Board>>,
    streams: Arc<Streams>,
    detail: Detail,
    style: Style,
}

impl Output {
    /// Takes over stdout and stderr until [`close`](Self::close).
    pub fn start(flags: &Flags) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let detail = match (*ON_TERMINAL && !is_dumb, flags.quiet || flags.json) {
            (_, true) => Detail::Quiet,
            (true, false) => Detail::Live,
            (false, false) => Detail::Plain,
        };
        let style = Style::new(io::stderr().is_terminal() && !is_dumb);
        let board = Arc::new(Mutex::new(Board::new(flags.db.clone())));
        let screen = (detail == Detail::Live).then(|| Screen::new(Arc::clone(&board), style));
        Self { board, streams: Arc::new(Streams::take(flags.json, screen)), detail, style }
    }

    /// What shows the events of the run in `db`, and asks its questions.
    pub fn observer(&self, db: Db, runtime: Handle) -> impl Fn(&Event) + Send + Sync + use<> {
        let (output, asker) = (self.clone(), Asker::new(self.clone(), db, runtime));
        move |event| {
            if let Event::Committed = event {
                return;
            }
            let mut board = output.board.lock();
            board.note(event);
            let line = lines::describe(event, &board, output.detail, output.style);
            if line.is_some() {
                board.note_logged(event);
            }
            drop(board);
            line.inspect(|line| output.say(line));
            output.streams.json(|| json::line(event));
            asker.note(event);
        }
    }

    /// Says that the first signal was heard.
    pub fn stopping(&self) {
        if self.detail != Detail::Quiet {
            let text = "ending the running steps; press Ctrl-C to exit at once";
            let line = lines::stamped(&self.board.lock(), self.style, Colour::Yellow, "stop", text);
            self.say(&line);
        }
    }

    pub fn outcome(&self, outcome: &Outcome, invocation: &Invocation) {
        let mut board = self.board.lock();
        board.close();
        let text = summary::summary(outcome, &board, invocation, self.detail, self.style);
        drop(board);
        self.say(&text);
        self.streams.json(|| json::outcome(outcome));
    }

    /// Says why nothing was run.
    pub fn refusal(&self, refusal: &anyhow::Error) {
        let reason = format!("{refusal:#}");
        self.board.lock().close();
        self.say(&format!(
            "{} {}\n",
            self.style.paint(Colour::Red, "error:"),
            display::safe(&reason)
        ));
        self.streams.json(|| json::refusal(&reason));
    }

    /// Delivers what is still on its way.
    pub fn close(&self) {
        _ = io::stdout().flush();
        self.streams.close(READER_PATIENCE);
    }

    /// Ends the process now, but leaves the terminal in order.
    pub fn abandon(&self, code: u8) -> ! {
        self.board.lock().close();
        self.streams.json(|| json::abandoned(code));
        self.streams.close(HURRIED_PATIENCE);
        std::process::exit(code.into())
    }

    fn say(&self, text: &str) {
        _ = io::stderr().write_all(text.as_bytes());
    }
}
