//! Acting on what operators send from other processes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use smithers_db::{Message, Seq};

use super::queue::CommitQueue;
use crate::interrupt::{Interrupter, Interruption};

/// Takes an answer, or says why not. It ends its wait in the commit that marks the message.
pub(crate) type AnswerListener = Arc<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

/// Sets a key of the state, or says why not.
pub(crate) type StateWriter = Arc<dyn Fn(String, Value) -> Result<(), String> + Send + Sync>;

pub(crate) struct Inbox {
    queue: Arc<CommitQueue>,
    interrupter: Interrupter,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` while the run takes no messages.
    state_writer: Option<StateWriter>,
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
    pub fn open(&self, open_waits: Vec<Seq>, state_writer: StateWriter) {
        let expected = open_waits.into_iter().collect();
        self.replace(State { state_writer: Some(state_writer), expected, ..State::default() });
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
        let Some(journal) = self.queue.journal() else { return };
        let reading = journal.inbox();
        // Waiting for the read must not keep the execution's lock.
        drop(journal);
        let messages = match reading.await {
            Ok(messages) => messages,
            Err(_) if self.queue.has_ended() => return,
            Err(error) => {
                self.interrupter.raise(Interruption::Fault(error.to_string()));
                return;
            }
        };
        for (id, message) in messages {
            let Some(state_writer) = self.claim(id, message.as_ref().ok()) else { continue };
            let handled = match message {
                Ok(message) => self.handle(message, &state_writer),
                Err(error) => Err(format!("the message cannot be read: {error}")),
            };
            self.queue.push(|batch| batch.handled.push((id, handled.err())));
        }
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

    fn handle(&self, message: Message, state_writer: &StateWriter) -> Result<(), String> {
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
            _ => Err("this release does not know the message".into()),
        }
    }
}
