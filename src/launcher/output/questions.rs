//! Asking on the terminal. Answers go through the inbox, as an operator's do.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush};
use serde_json::{Value, json};
use smithers_core::{Decision, Event};
use smithers_db::{Db, Message, Question, Receipt, Seq};
use smithers_report::labels::one_line;
use smithers_report::{input, text};
use tokio::runtime::Handle;

use super::Output;
use super::input_line::{InputLine, Subject};
use super::lines::{Verbosity, brief};
use super::screen::is_foreground;
use super::streams::copy;

/// How soon it is noticed that a question was answered elsewhere.
const POLL: Duration = Duration::from_millis(100);
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Asks a run's questions one at a time, on a thread that starts with the first.
pub struct QuestionQueue {
    prompter: Prompter,
    queue: OnceLock<Sender<(Seq, String, Question)>>,
}

impl QuestionQueue {
    pub fn new(output: Output, db: Db, runtime: Handle) -> Self {
        Self { prompter: Prompter { output, db, runtime }, queue: OnceLock::new() }
    }

    pub fn note(&self, event: &Event) {
        let Event::WaitStarted { request, path, waiting } = event else { return };
        let Some(question) = &waiting.question else { return };
        if !io::stdin().is_terminal() {
            return;
        }
        let queue = self.queue.get_or_init(|| {
            let prompter = self.prompter.clone();
            let (queue, questions) = channel::<(Seq, String, Question)>();
            _ = thread::Builder::new().spawn(move || {
                for (request, path, question) in questions {
                    // Without a terminal, the questions can still be answered from elsewhere.
                    if prompter.ask(request, &path, &question).is_err() {
                        break;
                    }
                }
            });
            queue
        });
        _ = queue.send((*request, path.clone(), question.clone()));
    }
}

/// Asks one question on the terminal, and sends the answer.
#[derive(Clone)]
struct Prompter {
    output: Output,
    db: Db,
    runtime: Handle,
}

impl Prompter {
    fn ask(&self, request: Seq, path: &str, question: &Question) -> anyhow::Result<()> {
        while self.is_open(request) && !is_foreground(io::stdin()) {
            thread::sleep(POLL);
        }
        if !self.is_open(request) {
            return Ok(());
        }
        // What was typed before the question was seen is no answer to it.
        tcflush(io::stdin(), QueueSelector::IFlush)?;
        let text = text::safe(question.prompt()).trim_end().replace('\n', "\n  ");
        self.print(&format!("\n{} asks:\n  {text}\n{}", brief(path), expected(question)));

        let label = match question {
            Question::Approval { .. } => "Approve? [y/n, then any note] ",
            Question::Answer { .. } => "Answer: ",
        };
        let subject =
            Subject { path: brief(path), prompt: text::line(question.prompt(), usize::MAX) };
        while let Some(line) = self.read_line(request, &subject, label)? {
            let Some(value) = interpret(question, line.trim()) else { continue };
            let receipt = match value {
                Ok(value) => self.send(request, value)?,
                Err(mistake) => Receipt::Refused(mistake.to_string()),
            };
            match receipt {
                Receipt::Refused(why) => self.print(&format!("  {}\n", text::safe(&why))),
                Receipt::Handled | Receipt::Pending => return Ok(()),
            }
        }
        if !self.output.view.lock().is_closed {
            self.print("  withdrawn: it no longer waits for an answer\n");
        }
        Ok(())
    }

    fn is_open(&self, request: Seq) -> bool {
        let view = self.output.view.lock();
        !view.is_closed && view.waits.contains_key(&request)
    }

    fn is_live(&self) -> bool {
        self.output.verbosity == Verbosity::Live
    }

    /// Without the live view, stderr may be a file that nobody is watching.
    fn print(&self, text: &str) {
        if self.is_live() {
            self.output.print(text);
        } else {
            _ = copy(io::stdin()).and_then(|mut terminal| terminal.write_all(text.as_bytes()));
        }
    }

    /// `None` if the question is withdrawn first.
    fn read_line(
        &self,
        request: Seq,
        subject: &Subject,
        label: &'static str,
    ) -> io::Result<Option<String>> {
        if !self.is_open(request) {
            return Ok(None);
        }
        if self.is_live() {
            let mut view = self.output.view.lock();
            if !view.is_closed {
                view.prompt = Some(InputLine::open(subject.clone(), label)?);
            }
        } else {
            self.print(label);
        }
        let line = self.edit(request);
        self.output.view.lock().prompt = None;
        match &line {
            Ok(Some(line)) if self.is_live() => self.print(&format!("{label}{}\n", one_line(line))),
            Ok(None) if !self.is_live() => self.print("\n"),
            _ => {}
        }
        line
    }

    fn edit(&self, request: Seq) -> io::Result<Option<String>> {
        let mut typed = Vec::new();
        while self.is_open(request) {
            self.output.streams.redraw();
            let Some(keys) = self.keys(request)? else { break };
            for key in keys {
                match key {
                    b'\n' | b'\r' => {
                        // Arrow keys and the like are dropped.
                        return Ok(Some(text::safe(&String::from_utf8_lossy(&typed)).into()));
                    }
                    // Backspace takes a whole character, and Ctrl-U the line.
                    0x7f | 0x08 => while typed.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {},
                    0x15 => typed.clear(),
                    _ if typed.len() < MAX_ANSWER_BYTES => typed.push(key),
                    _ => {}
                }
            }
            if let Some(prompt) = &mut self.output.view.lock().prompt {
                prompt.typed = one_line(&String::from_utf8_lossy(&typed));
            }
        }
        Ok(None)
    }

    fn keys(&self, request: Seq) -> io::Result<Option<Vec<u8>>> {
        let stdin = io::stdin();
        while self.is_open(request) {
            let is_readable = wait_for_keys(&stdin);
            if !is_foreground(&stdin) {
                thread::sleep(POLL);
            } else if is_readable {
                let mut keys = [0; 4096];
                return match rustix::io::read(&stdin, &mut keys)? {
                    0 => Err(io::ErrorKind::UnexpectedEof.into()),
                    length => Ok(Some(keys[..length].to_vec())),
                };
            }
        }
        Ok(None)
    }

    fn send(&self, request: Seq, value: Value) -> smithers_db::Result<Receipt> {
        let inbox = self.db.inbox();
        let message = self.runtime.block_on(inbox.send(Message::Answer { request, value }))?;
        loop {
            thread::sleep(POLL / 4);
            let receipt = self.runtime.block_on(inbox.outcome(message))?;
            if receipt != Receipt::Pending || self.output.view.lock().is_closed {
                return Ok(receipt);
            }
        }
    }
}

/// Whether a read would return at once. It waits for that for no longer than [`POLL`].
fn wait_for_keys(terminal: &io::Stdin) -> bool {
    let mut polled = [PollFd::new(terminal, PollFlags::IN)];
    let ready = poll(&mut polled, Timespec::try_from(POLL).ok().as_ref());
    // macOS cannot poll every terminal. Counting the bytes works there, but misses Ctrl-D.
    if polled[0].revents().contains(PollFlags::NVAL) {
        thread::sleep(POLL / 4);
        return rustix::io::ioctl_fionread(terminal) != Ok(0);
    }
    ready == Ok(1)
}

/// A line on the form of the answer, unless any text will do.
fn expected(question: &Question) -> String {
    let Question::Answer { schema, .. } = question else { return String::new() };
    let mut form = schema.as_object().cloned().unwrap_or_default();
    form.retain(|key, _| !["$schema", "title", "description"].contains(&&**key));
    match (form.get("enum"), input::wants_text(schema)) {
        (Some(choices), _) => format!("  one of {}\n", one_line(&choices.to_string())),
        (None, true) => String::new(),
        (None, false) => format!("  JSON that fits {}\n", one_line(&json!(form).to_string())),
    }
}

/// `None` if `line` is no answer at all.
fn interpret(question: &Question, line: &str) -> Option<Result<Value, input::InvalidJson>> {
    match question {
        _ if line.is_empty() => None,
        Question::Approval { .. } => {
            let (word, note) = line.split_once([' ', ',', ':']).unwrap_or((line, ""));
            let approved = match &*word.to_lowercase() {
                "y" | "yes" => true,
                "n" | "no" => false,
                _ => return None,
            };
            let note = Some(note.trim().to_owned()).filter(|note| !note.is_empty());
            Some(Ok(json!(Decision { approved, note })))
        }
        Question::Answer { schema, .. } => Some(input::parse_answer(line, schema)),
    }
}
