//! Waiting for a time or for a person, across restarts.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use smithers_db::Waiting;
use smithers_db::engine::NodeKind;
use tokio::sync::Notify;

use super::node::{Node, NodeInit};
use crate::event::Event;
use crate::failure::Halt;
use crate::journal::Record;

/// A machine that was suspended wakes its timers late, so the wall clock is asked this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// A wait that is on record.
pub struct Wait {
    /// `None` if it was over before this process began.
    node: Option<Arc<Node>>,
    waiting: Waiting,
    end: Arc<WaitEnd>,
}

#[derive(Default)]
struct WaitEnd {
    /// `Some(None)` once the deadline has passed.
    answer: Mutex<Option<Option<Value>>>,
    notify: Notify,
}

impl WaitEnd {
    /// Ends the wait and says so, unless it has ended already.
    fn set(&self, node: &Arc<Node>, answer: Option<&Value>) -> bool {
        let mut stored = self.answer.lock();
        if stored.is_some() {
            return false;
        }
        *stored = Some(answer.cloned());
        _ = node.end(Ok(json!(answer.as_slice())));
        self.notify.notify_one();
        true
    }
}

impl Wait {
    /// Records a wait of `parent`'s, or finds the one that an earlier process recorded under `name`.
    pub(crate) fn open(parent: &Arc<Node>, name: &str, mut waiting: Waiting) -> Self {
        let record =
            parent.take_records(|row| row.kind == NodeKind::Wait && &*row.label == name).pop();
        if let Some(stored) = record.as_ref().and_then(|record| record.row.detail.as_deref()) {
            match serde_json::from_str::<Waiting>(stored) {
                Ok(stored) => waiting.until = stored.until,
                Err(cause) => {
                    parent.refuse_unreadable(&format!("a stored wait cannot be read: {cause}"));
                }
            }
        }
        let waiting = parent.secrets().redacted(waiting);

        let end = Arc::new(WaitEnd::default());
        if let Some(value) = record.as_ref().and_then(Record::value) {
            *end.answer.lock() = Some(value.get(0).cloned());
            return Self { node: None, waiting, end };
        }
        let mut init = NodeInit::new(NodeKind::Wait, name, record);
        init.detail = Some(json!(waiting).to_string().into());
        init.is_value_used = true;
        Self { node: Some(parent.open_child(init)), waiting, end }
    }

    /// Ends the wait now, as if its deadline had passed.
    pub fn cancel(self) {
        if let Some(node) = &self.node {
            self.end.set(node, None);
        }
    }

    /// Waits for the deadline.
    pub async fn elapse(self) -> Result<(), Halt> {
        self.answer(|_| Err("this step takes no answer".into())).await.map(drop)
    }

    /// Waits for an answer that `accept` has no complaint about. `None` if the deadline came first.
    pub async fn answer(
        self,
        accept: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Result<Option<Value>, Halt> {
        if let Some(node) = &self.node {
            let listening_node = Arc::clone(node);
            let end = Arc::clone(&self.end);
            let listener = move |answer: &Value| {
                accept(answer)?;
                if end.set(&listening_node, Some(answer)) {
                    Ok(())
                } else {
                    Err("it is already over".into())
                }
            };
            node.session().inbox.listen(node.id, Arc::new(listener));
            node.synced().await?;
            node.run.emit(|| Event::WaitStarted {
                request: node.id,
                path: node.parent.as_ref().map(Node::path).unwrap_or_default(),
                waiting: self.waiting.clone(),
            });
            node.interrupter().or(self.until_ended(node)).await?;
        }
        Ok(self.end.answer.lock().clone().flatten())
    }

    async fn until_ended(&self, node: &Arc<Node>) {
        let session = node.session();
        let deadline = async {
            let Some(until) = self.waiting.until else { return pending().await };
            while let Ok(left @ 1..) = u64::try_from(until.saturating_sub(session.clock.now())) {
                tokio::time::sleep(Duration::from_millis(left).min(LONGEST_SLEEP)).await;
            }
            // An answer that was sent while no process ran still counts.
            if self.waiting.question.is_some() {
                session.inbox.read().await;
            }
            self.end.set(node, None);
        };
        tokio::select! {
            biased;
            () = self.end.notify.notified() => {}
            () = deadline => {}
        }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some(node) = &self.node {
            node.session().inbox.stop_listening(node.id);
            node.run.emit(|| Event::WaitEnded { request: node.id });
        }
    }
}
