//! Waiting for a time or for a person, across restarts.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use smithers_db::{NodeKind, Waiting, now};
use tokio::sync::Notify;

use super::Step;
use crate::schedule::{Node, Opening};
use crate::{Event, Halt};

/// A machine that was suspended wakes its timers late, so the wall clock is asked this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// A wait that is on record.
pub struct Wait {
    /// `None` if it was over before this process began.
    node: Option<Arc<Node>>,
    waiting: Waiting,
    ended: Arc<Ended>,
}

#[derive(Default)]
struct Ended {
    /// `Some(None)` once the deadline has passed.
    answer: Mutex<Option<Option<Value>>>,
    notify: Notify,
}

impl Ended {
    /// Says whether this was the first way in which the wait ended.
    fn end(&self, node: &Arc<Node>, answer: Option<&Value>) -> bool {
        let mut ended = self.answer.lock();
        if ended.is_some() {
            return false;
        }
        *ended = Some(answer.cloned());
        _ = node.end(Ok(json!(answer.as_slice())));
        self.notify.notify_one();
        true
    }
}

impl Step {
    /// Records a wait, or finds the one that an earlier process recorded under `name`, whose
    /// deadline then stands. No two waits of one step may share a name.
    pub fn wait(&self, name: &str, waiting: Waiting) -> Wait {
        let is_named =
            |row: &smithers_db::NodeRow| row.kind == NodeKind::Wait && &*row.label == name;
        let record = self.node.take_records(is_named).pop();
        let stored = record.as_ref().and_then(|record| record.row.detail.as_ref());
        let waiting = match stored.map(|stored| serde_json::from_str::<Waiting>(stored)) {
            None => waiting,
            Some(Ok(stored)) => Waiting { until: stored.until, ..waiting },
            Some(Err(cause)) => {
                let path = self.path();
                self.node
                    .refuse(&format!("the stored wait of `{path}` is damaged: {cause}"), &path);
                waiting
            }
        };
        let waiting = self.node.secrets().redacted(waiting);

        let ended = Arc::new(Ended::default());
        if let Some(value) = record.as_ref().and_then(|record| record.value()) {
            *ended.answer.lock() = Some(value.get(0).cloned());
            return Wait { node: None, waiting, ended };
        }
        let mut opening = Opening::new(NodeKind::Wait, name, record);
        (opening.detail, opening.wanted) = (Some(json!(waiting).to_string().into()), true);
        Wait { node: Some(self.node.open_child(opening)), waiting, ended }
    }
}

impl Wait {
    /// Ends the wait now, as if its deadline had passed.
    pub fn cancel(self) {
        if let Some(node) = &self.node {
            self.ended.end(node, None);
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
            let (session, request) = (&node.session, node.id);
            let (waiter, ended) = (Arc::clone(node), Arc::clone(&self.ended));
            let listener = move |answer: &Value| {
                accept(answer)?;
                ended.end(&waiter, Some(answer)).then_some(()).ok_or("it is already over".into())
            };
            session.listen(request, Some(Arc::new(listener)));
            session.durable().await?;
            let path = || node.parent.as_ref().map(Node::path).unwrap_or_default();
            session.run.emit(|| Event::WaitStarted {
                request,
                path: path(),
                waiting: self.waiting.clone(),
            });
            node.interrupter().or(self.until_ended(node)).await?;
        }
        Ok(self.ended.answer.lock().clone().flatten())
    }

    async fn until_ended(&self, node: &Arc<Node>) {
        let deadline = async {
            let Some(until) = self.waiting.until else { return pending().await };
            while let Ok(left @ 1..) = u64::try_from(until.saturating_sub(now())) {
                tokio::time::sleep(Duration::from_millis(left).min(LONGEST_SLEEP)).await;
            }
            // An answer that was sent while no process ran still counts.
            if self.waiting.question.is_some() {
                node.session.read_inbox().await;
            }
            self.ended.end(node, None);
        };
        tokio::select! {
            biased;
            () = self.ended.notify.notified() => {}
            () = deadline => {}
        }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some(node) = &self.node {
            node.session.listen(node.id, None);
            node.session.run.emit(|| Event::WaitEnded { request: node.id });
        }
    }
}
