//! Routes `Db` handles through the run, so that a callback's calls are part of its transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::{BoxFuture, ready};
use serde_json::Value;
use smithers_db::engine::Live;
use smithers_db::{Db, Error, NewReport, Result, Seq, TaskId, TaskStatus};

use super::keys::{in_transaction, read_key, read_keys, update_key, write_keys};
use crate::reactive;
use crate::reactive::Deferred;
use crate::schedule::{Node, Run};
use crate::step::budget;

/// The handle on the running execution. In a callback its writes commit with the callback's.
#[track_caller]
pub fn use_db() -> Db {
    Node::required("use_db").execution.db.clone()
}

pub(crate) struct LiveRun(pub Arc<Run>);

/// A report that waits for its transaction to commit.
struct ReportWrite {
    run: Arc<Run>,
    id: Seq,
    report: NewReport,
}

impl Deferred for ReportWrite {
    fn publish(self: Box<Self>, _: &mut Option<i64>) {
        let Self { run, id, report } = *self;
        if let Some(author) = run.author() {
            budget::note_report(&author, report.severity);
        }
        run.session.queue.push(|batch| batch.reports.push((id, report)));
    }
}

impl Live for LiveRun {
    fn get(&self, key: &str) -> Option<Value> {
        read_key(&self.0, key)
    }

    fn get_all(&self) -> BTreeMap<String, Value> {
        read_keys(&self.0)
    }

    fn write(
        &self,
        changes: Vec<(String, Option<Value>)>,
        trigger: Option<&str>,
        restored: bool,
    ) -> Result<()> {
        write_keys(&self.0, changes, trigger, restored)
    }

    fn update(
        &self,
        key: &str,
        change: &mut dyn FnMut(Option<Value>) -> Result<Value>,
    ) -> Result<()> {
        update_key(&self.0, key, change)
    }

    fn start_task(&self, component_type: &str, name: Option<&str>) -> TaskId {
        let Some(node) = self.0.author() else { return TaskId::new(0) };
        let name = node.secrets().redacted(name.map(str::to_owned));
        TaskId::new(node.register_task(component_type, name.as_deref()))
    }

    fn end_task(&self, id: TaskId, status: TaskStatus) -> bool {
        self.0.session.tasks.end(id.seq(), status, None).is_some()
    }

    fn add_report(&self, report: NewReport) -> Seq {
        let id = self.0.session.queue.tick();
        let report = self.0.settings.secrets.redacted(report);
        // A report touches no signal, so its commit runs no effect that could fail.
        _ = in_transaction(|transaction| {
            transaction.defer(ReportWrite { run: Arc::clone(&self.0), id, report });
            Ok(())
        });
        id
    }

    fn iteration(&self) -> u32 {
        match Node::try_current() {
            Some(node) => node.iteration,
            None => self.0.session.totals().latest_iteration,
        }
    }

    fn written(&self) -> BoxFuture<'static, Result<()>> {
        // A callback's writes reach the queue only when it returns, so it cannot wait for them.
        if reactive::transaction().is_some() { Box::pin(ready(Ok(()))) } else { self.flushed() }
    }

    fn flushed(&self) -> BoxFuture<'static, Result<()>> {
        let queue = Arc::clone(&self.0.session.queue);
        Box::pin(async move {
            let ended =
                || Error::Refused("the run has ended, so this could not be recorded".into());
            queue.synced().await.map_err(|_| ended())
        })
    }
}
