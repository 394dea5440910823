//! Acting on what operators send from other processes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use smithers_db::{Message, Seq};

use super::queue::CommitQueue;
use super::stored::Note;
use crate::interrupt::{Interrupter, Interruption};

/// Takes an answer, or says why not. It ends its wait in the commit that marks the message.
pub(crate) type AnswerListener = Arc<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

/// Sets a key of the state, or says why not.
pub(crate) type StateWriter = Arc<dyn Fn(String, Value) -> Result<(), String> + Send + Sync>;

/// Takes the notes that are sent to steps.
pub(crate) trait NoteReceiver: Send + Sync {
    fn is_listening(&self, step: Seq) -> bool;

    /// Stores a note, or says why not.
    fn receive(&self, note: Note, step: Option<Seq>, keep: bool) -> Result<(), String>;

    /// Tells the user that a note reached no step, and gives the refusal for its sender.
    fn report_late(&self, text: &str) -> String;
}

pub(crate) struct Inbox {
    queue: Arc<CommitQueue>,
    interrupter: Interrupter,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` while the run takes no messages.
    state_writer: Option<StateWriter>,
    note_receiver: Option<Arc<dyn NoteReceiver>>,
    /// By the id of their wait.
    listeners: HashMap<Seq, AnswerListener>,
    /// Waits that an earlier process left open, and that this one has not reached yet.
    expected: HashSet<Seq>,
    /// A message is read again until its mark is on disk, and must be acted on only once.
    handled: HashSet<i64>,
}

impl Inbox {
    pub(super) fn new(queue: Arc<CommitQueue>, interrupter: Interrupter) -> Self {
        Self { queue, interrupter, state: Mutex::default() }
    }

    /// Begins to take messages. Answers to `open_waits` are left until those have listeners.
    pub fn open(
        &self,
        open_waits: Vec<Seq>,
        state_writer: StateWriter,
        note_receiver: Arc<dyn NoteReceiver>,
    ) {
        self.replace(State {
            state_writer: Some(state_writer),
            note_receiver: Some(note_receiver),
            expected: open_waits.into_iter().collect(),
            ..State::default()
        });
    }

    /// Leaves later messages for the next process.
    pub fn close(&self) {
        self.replace(State::default());
    }

    fn replace(&self, new: State) {
        // The listeners hold nodes, whose destructors may come back here.
        let old = std::mem::replace(&mut *self.state.lock(), new);
        drop(old);
    }

    pub fn listen(&self, wait: Seq, listener: AnswerListener) {
        let mut state = self.state.lock();
        state.expected.remove(&wait);
        state.listeners.insert(wait, listener);
    }

    pub fn stop_listening(&self, wait: Seq) {
        let mut state = self.state.lock();
        state.expected.remove(&wait);
        let listener = state.listeners.remove(&wait);
        drop(state);
        drop(listener);
    }

    pub fn is_listening(&self) -> bool {
        !self.state.lock().listeners.is_empty()
    }

    /// Acts on each message that waits.
    pub async fn read(&self) {
        for (id, message) in self.waiting_messages().await {
            if let Ok(Message::Note { step: Some(step), .. }) = message
                && self.may_listen_later(step).await
            {
                continue;
            }
            let Some(state_writer) = self.claim(id, message.as_ref().ok()) else { continue };
            let handled = match message {
                Ok(message) => self.handle(id, message, &state_writer),
                Err(error) => Err(format!("the message cannot be read: {error}")),
            };
            self.queue.push(|batch| batch.handled.push((id, handled.err())));
        }
    }

    /// Reports the notes that still wait, when the execution has no work left.
    pub async fn refuse_notes(&self) {
        for (id, message) in self.waiting_messages().await {
            if let Ok(Message::Note { text, .. }) = message
                && let Some(receiver) = self.note_receiver()
                && self.claim(id, None).is_some()
            {
                let refusal = receiver.report_late(&text);
                self.queue.push(|batch| batch.handled.push((id, Some(refusal))));
            }
        }
    }

    async fn waiting_messages(&self) -> Vec<(i64, smithers_db::Result<Message>)> {
        let Some(journal) = self.queue.journal() else { return Vec::new() };
        let reading = journal.inbox();
        // Waiting for the read must not keep the execution's lock.
        drop(journal);
        match reading.await {
            Ok(messages) => messages,
            Err(error) => {
                if !self.queue.has_ended() {
                    self.interrupter.raise(Interruption::Fault(error.to_string()));
                }
                Vec::new()
            }
        }
    }

    fn note_receiver(&self) -> Option<Arc<dyn NoteReceiver>> {
        self.state.lock().note_receiver.clone()
    }

    /// Whether `step` takes no notes now but has not ended, as when a resume has yet to reach it.
    async fn may_listen_later(&self, step: Seq) -> bool {
        if self.note_receiver().is_some_and(|receiver| receiver.is_listening(step)) {
            return false;
        }
        let Some(reading) = self.queue.journal().map(|journal| journal.is_open(step)) else {
            return true;
        };
        reading.await.unwrap_or(true)
    }

    /// Gives the way to write state if the message is to be acted on now.
    fn claim(&self, id: i64, message: Option<&Message>) -> Option<StateWriter> {
        let mut state = self.state.lock();
        let state_writer = state.state_writer.clone()?;
        if let Some(Message::Answer { request, .. }) = message
            && state.expected.contains(request)
        {
            return None;
        }
        state.handled.insert(id).then_some(state_writer)
    }

    fn handle(&self, id: i64, message: Message, state_writer: &StateWriter) -> Result<(), String> {
        match message {
            Message::Cancel => {
                self.interrupter.cancel();
                Ok(())
            }
            Message::SetState { key, value } => state_writer(key, value),
            Message::Answer { request, value } => {
                let listener = self.state.lock().listeners.get(&request).cloned();
                match listener {
                    Some(listener) => listener(&value),
                    None => Err(format!("request {request} is not waiting for an answer")),
                }
            }
            Message::Note { step, text, keep } => match self.note_receiver() {
                Some(receiver) => receiver.receive(Note { id, text }, step, keep),
                None => Err("the run has ended".into()),
            },
            _ => Err("this release does not know the message".into()),
        }
    }
}
