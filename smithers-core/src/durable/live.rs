//! Routes `Db` handles through the run, so that a callback's calls are part of its transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::{BoxFuture, ready};
use serde_json::Value;
use smithers_db::{Error, Live, NewReport, Result, Seq, TaskId, TaskStatus};

use super::Session;
use super::keys::in_transaction;
use crate::reactive::{self, Deferred};
use crate::schedule::Node;
use crate::step::budget;

pub(super) struct Routed(pub Arc<Session>);

struct Reported(Arc<Session>, Seq, NewReport);

impl Deferred for Reported {
    fn publish(self: Box<Self>, _: &mut Option<i64>) {
        let Self(session, id, report) = *self;
        if let Some(author) = session.author() {
            budget::note_report(&author, report.severity);
        }
        session.write(|books| books.next.batch.reports.push((id, report)));
    }
}

impl Live for Routed {
    fn get(&self, key: &str) -> Option<Value> {
        self.0.read_key(key)
    }

    fn get_all(&self) -> BTreeMap<String, Value> {
        self.0.read_keys()
    }

    fn write(
        &self,
        changes: Vec<(String, Option<Value>)>,
        trigger: Option<&str>,
        moved: bool,
    ) -> Result<()> {
        self.0.write_keys(changes, trigger, moved)
    }

    fn update(
        &self,
        key: &str,
        change: &mut dyn FnMut(Option<Value>) -> Result<Value>,
    ) -> Result<()> {
        self.0.update_key(key, change)
    }

    fn start_task(&self, component_type: &str, name: Option<&str>) -> TaskId {
        let Some(node) = self.0.author() else { return TaskId::new(0) };
        let name = node.secrets().redacted(name.map(str::to_owned));
        TaskId::new(self.0.register_task(&node, component_type, name.as_deref()))
    }

    fn end_task(&self, id: TaskId, status: TaskStatus) -> bool {
        self.0.end_task(id.seq(), status, None).is_some()
    }

    fn add_report(&self, report: NewReport) -> Seq {
        let id = self.0.tick();
        let report = self.0.run.settings.secrets.redacted(report);
        // A report touches no signal, so its commit runs no effect that could fail.
        _ = in_transaction(|transaction| {
            transaction.defer(Reported(Arc::clone(&self.0), id, report));
            Ok(())
        });
        id
    }

    fn iteration(&self) -> u32 {
        Node::try_current().map_or_else(|| self.0.books().iteration, |node| node.iteration)
    }

    fn written(&self) -> BoxFuture<'static, Result<()>> {
        if reactive::transaction().is_some() { Box::pin(ready(Ok(()))) } else { self.flushed() }
    }

    fn flushed(&self) -> BoxFuture<'static, Result<()>> {
        let session = Arc::clone(&self.0);
        Box::pin(async move {
            session.durable().await.map_err(|_| {
                Error::Refused("the run has ended, so this could not be recorded".into())
            })
        })
    }
}
