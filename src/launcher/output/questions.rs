//! Asking on the terminal. Answers go through the inbox, as an operator's do.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{
    LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios, tcflush, tcgetattr,
    tcsetattr,
};
use serde_json::{Value, json};
use smithers_core::{Decision, Event};
use smithers_db::{Db, Message, Question, Receipt, Seq, display};
use tokio::runtime::Handle;

use super::Output;
use super::lines::{Detail, brief, one_line};
use super::screen::is_foreground;
use super::streams::copy;

/// How soon it is noticed that a question was answered elsewhere.
const POLL: Duration = Duration::from_millis(100);
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Asks a run's questions one at a time, on a thread that starts with the first.
pub struct Asker {
    desk: Desk,
    queue: OnceLock<Sender<(Seq, String, Question)>>,
}

impl Asker {
    pub fn new(output: Output, db: Db, runtime: Handle) -> Self {
        Self { desk: Desk { output, db, runtime }, queue: OnceLock::new() }
    }

    pub fn note(&self, event: &Event) {
        let Event::WaitStarted { request, path, waiting } = event else { return };
        let Some(question) = waiting.question.as_ref().filter(|_| io::stdin().is_terminal()) else {
            return;
        };
        let queue = self.queue.get_or_init(|| {
            let (desk, (queue, questions)) = (self.desk.clone(), channel::<(Seq, String, _)>());
            // If the terminal goes away, the questions can still be answered from elsewhere.
            _ = thread::Builder::new().spawn(move || {
                questions.iter().try_for_each(|(request, path, q)| desk.ask(request, &path, &q))
            });
            queue
        });
        _ = queue.send((*request, path.clone(), question.clone()));
    }
}

#[derive(Clone)]
struct Desk {
    output: Output,
    db: Db,
    runtime: Handle,
}

impl Desk {
    fn ask(&self, request: Seq, path: &str, question: &Question) -> anyhow::Result<()> {
        while self.is_open(request) && !is_foreground(io::stdin()) {
            thread::sleep(POLL);
        }
        if !self.is_open(request) {
            return Ok(());
        }
        // What was typed before the question was seen is no answer to it.
        tcflush(io::stdin(), QueueSelector::IFlush)?;
        let text = display::safe(question.prompt()).trim_end().replace('\n', "\n  ");
        self.say(&format!("\n{} asks:\n  {text}\n{}", brief(path), expected(question)));

        let label = match question {
            Question::Approval { .. } => "Approve? [y/n, then any note] ",
            Question::Answer { .. } => "Answer: ",
        };
        let subject = (brief(path), display::line(question.prompt(), usize::MAX));
        while let Some(line) = self.read_line(request, &subject, label)? {
            let Some(value) = interpret(question, line.trim()) else { continue };
            let receipt = match value {
                Ok(value) => self.send(request, value)?,
                Err(mistake) => Receipt::Refused(mistake.to_string()),
            };
            match receipt {
                Receipt::Refused(why) => self.say(&format!("  {}\n", display::safe(&why))),
                Receipt::Handled | Receipt::Pending => return Ok(()),
            }
        }
        if !self.output.board.lock().is_closed {
            self.say("  withdrawn: it no longer waits for an answer\n");
        }
        Ok(())
    }

    fn is_open(&self, request: Seq) -> bool {
        let board = self.output.board.lock();
        !board.is_closed && board.waits.contains_key(&request)
    }

    fn is_live(&self) -> bool {
        self.output.detail == Detail::Live
    }

    /// Without the live view, stderr may be a file that nobody is watching.
    fn say(&self, text: &str) {
        if self.is_live() {
            self.output.say(text);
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
            let mut board = self.output.board.lock();
            board.prompt =
                (!board.is_closed).then(|| Prompt::open(subject.clone(), label)).transpose()?;
        } else {
            self.say(label);
        }
        let line = self.edit(request);
        self.output.board.lock().prompt = None;
        match &line {
            Ok(Some(line)) if self.is_live() => self.say(&format!("{label}{}\n", one_line(line))),
            Ok(None) if !self.is_live() => self.say("\n"),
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
                        return Ok(Some(display::safe(&String::from_utf8_lossy(&typed)).into()));
                    }
                    // Backspace takes a whole character, and Ctrl-U the line.
                    0x7f | 0x08 => while typed.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {},
                    0x15 => typed.clear(),
                    _ if typed.len() < MAX_ANSWER_BYTES => typed.push(key),
                    _ => {}
                }
            }
            if let Some(prompt) = &mut self.output.board.lock().prompt {
                prompt.typed = one_line(&String::from_utf8_lossy(&typed));
            }
        }
        Ok(None)
    }

    fn keys(&self, request: Seq) -> io::Result<Option<Vec<u8>>> {
        let (stdin, timeout) = (io::stdin(), Timespec::try_from(POLL).ok());
        while self.is_open(request) {
            let ready = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], timeout.as_ref());
            if !is_foreground(&stdin) {
                thread::sleep(POLL);
            } else if ready == Ok(1) {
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
            if receipt != Receipt::Pending || self.output.board.lock().is_closed {
                return Ok(receipt);
            }
        }
    }
}

/// A line on the form of the answer, unless any text will do.
fn expected(question: &Question) -> String {
    let Question::Answer { schema, .. } = question else { return String::new() };
    let mut form = schema.as_object().cloned().unwrap_or_default();
    form.retain(|key, _| !["$schema", "title", "description"].contains(&&**key));
    match (form.get("enum"), display::wants_text(schema)) {
        (Some(choices), _) => format!("  one of {}\n", one_line(&choices.to_string())),
        (None, true) => String::new(),
        (None, false) => format!("  JSON that fits {}\n", one_line(&json!(form).to_string())),
    }
}

/// `None` if `line` is no answer at all.
fn interpret(question: &Question, line: &str) -> Option<Result<Value, display::InvalidJson>> {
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
        Question::Answer { schema, .. } => Some(display::parse_answer(line, schema)),
    }
}

/// A question's path and text, each on one line.
type Subject = (String, String);

/// The last rows of the live view. The view shows what is typed, so the terminal must not.
pub struct Prompt {
    /// Shown again, as the question itself may have scrolled away.
    subject: Subject,
    label: &'static str,
    typed: String,
    modes: Termios,
}

impl Prompt {
    fn open(subject: Subject, label: &'static str) -> io::Result<Self> {
        let modes = tcgetattr(io::stdin())?;
        let mut raw = modes.clone();
        raw.local_modes -= LocalModes::ECHO | LocalModes::ICANON;
        raw.special_codes[SpecialCodeIndex::VMIN] = 1;
        raw.special_codes[SpecialCodeIndex::VTIME] = 0;
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { subject, label, typed: String::new(), modes })
    }

    pub fn rows(&self, columns: usize) -> [String; 2] {
        let (path, text) = &self.subject;
        let subject = format!("{}: {text}", display::cut_start(path, columns / 2));
        let input = format!("{}{}", self.label, self.typed);
        let input = display::cut_start(&input, columns.saturating_sub(1));
        [display::cut(&subject, columns).into_owned(), input.into_owned()]
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        // A shell that took the terminal back has set its own modes.
        if is_foreground(io::stdin()) {
            _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.modes);
        }
    }
}
