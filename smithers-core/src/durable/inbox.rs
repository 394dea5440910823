//! Acting on what operators send from other processes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use smithers_db::{Message, Seq};

use super::Session;

/// How often the inbox is read. This decides only how soon an operator is heard.
const INBOX_INTERVAL: Duration = Duration::from_millis(100);

/// Takes an answer, or says why not. It ends its wait in the commit that marks the message.
pub(crate) type Listener = Arc<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

#[derive(Default)]
pub(super) struct Mailbox {
    listeners: HashMap<Seq, Listener>,
    /// Waits that an earlier process left open, and that have not been taken up again yet.
    expected: HashSet<Seq>,
    handled: HashSet<i64>,
}

impl Mailbox {
    pub fn expecting(waits: &[Seq]) -> Self {
        Self { expected: waits.iter().copied().collect(), ..Self::default() }
    }

    pub fn is_listening(&self) -> bool {
        !self.listeners.is_empty()
    }

    /// Whether to act on a message now. Its mark may not have reached the disk yet.
    fn claim(&mut self, id: i64, message: &Message) -> bool {
        let early =
            matches!(message, Message::Answer { request, .. } if self.expected.contains(request));
        !early && self.handled.insert(id)
    }
}

impl Session {
    pub fn listen(&self, request: Seq, listener: Option<Listener>) {
        let mut books = self.books();
        books.mailbox.expected.remove(&request);
        let replaced = match listener {
            Some(listener) => books.mailbox.listeners.insert(request, listener),
            None => books.mailbox.listeners.remove(&request),
        };
        drop((books, replaced));
    }

    pub(super) async fn watch_inbox(self: Arc<Self>) {
        loop {
            tokio::time::sleep(INBOX_INTERVAL).await;
            self.read_inbox().await;
        }
    }

    pub async fn read_inbox(self: &Arc<Self>) {
        let Ok(journal) = self.journal() else { return };
        match journal.inbox().await {
            Ok(messages) => {
                for (id, message) in messages {
                    match message {
                        Ok(message) => self.handle(id, message),
                        Err(error) => self.refuse_message(id, &error),
                    }
                }
            }
            Err(error) => _ = self.fault(&error),
        }
    }

    fn refuse_message(&self, id: i64, error: &smithers_db::Error) {
        if self.books().mailbox.handled.insert(id) {
            let reason = format!("the message cannot be read: {error}");
            self.write(|books| books.next.batch.handled.push((id, Some(reason))));
        }
    }

    fn handle(self: &Arc<Self>, id: i64, message: Message) {
        if !self.books().mailbox.claim(id, &message) {
            return;
        }
        let handled = match message {
            Message::Cancel => {
                self.run.settings.interrupter.cancel();
                Ok(())
            }
            Message::SetState { key, value } => {
                let written = self.write_keys(vec![(key, Some(value))], Some("operator"), false);
                written.map_err(|error| error.to_string())
            }
            Message::Answer { request, value } => {
                let listener = self.books().mailbox.listeners.get(&request).cloned();
                let unasked = || Err(format!("request {request} is not waiting for an answer"));
                listener.map_or_else(unasked, |listener| listener(&value))
            }
            _ => Err("this release does not know the message".into()),
        };
        self.write(|books| books.next.batch.handled.push((id, handled.err())));
    }
}
