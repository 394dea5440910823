//! Handles reach the engine that runs their execution.

use std::collections::BTreeMap;
use std::future::{pending, ready};
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use serde_json::{Value, json};
use smithers_db::engine::*;
use smithers_db::*;

use crate::fixtures::*;

/// An engine that has the key `n` and the running task 7, and logs its calls.
#[derive(Default)]
struct Recorder(Mutex<Vec<String>>);

impl Recorder {
    fn on(journal: &Journal) -> Arc<Self> {
        let recorder = Arc::<Self>::default();
        journal.set_live(Arc::downgrade(&recorder) as Weak<dyn Live>);
        recorder
    }

    fn log(&self, call: String) {
        self.0.lock().push(call);
    }

    fn calls(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

impl Live for Recorder {
    fn get(&self, key: &str) -> Option<Value> {
        self.get_all().remove(key)
    }

    fn get_all(&self) -> BTreeMap<String, Value> {
        [("n".into(), json!(5))].into()
    }

    fn write(
        &self,
        changes: Vec<(String, Option<Value>)>,
        trigger: Option<&str>,
        restored: bool,
    ) -> Result<()> {
        self.log(json!([changes, trigger, restored]).to_string());
        Ok(())
    }

    fn update(
        &self,
        key: &str,
        change: &mut dyn FnMut(Option<Value>) -> Result<Value>,
    ) -> Result<()> {
        self.log(format!("update {key} {}", change(self.get(key))?));
        Ok(())
    }

    fn start_task(&self, component_type: &str, _: Option<&str>) -> TaskId {
        self.log(format!("start {component_type}"));
        TaskId::new(7)
    }

    fn end_task(&self, id: TaskId, status: TaskStatus) -> bool {
        self.log(format!("end {id} {status}"));
        id.seq() == 7
    }

    fn add_report(&self, report: NewReport) -> Seq {
        self.log(format!("report {}", report.title));
        8
    }

    fn iteration(&self) -> u32 {
        3
    }

    fn written(&self) -> Pin<Box<dyn Future<Output = Result<()>> + Send>> {
        Box::pin(ready(Ok(())))
    }

    fn flushed(&self) -> Pin<Box<dyn Future<Output = Result<()>> + Send>> {
        self.log("flush".into());
        self.written()
    }
}

fn first_poll<T>(future: Pin<&mut impl Future<Output = T>>) -> Poll<T> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[track_caller]
fn at_once<T>(future: impl Future<Output = Result<T>>) -> T {
    let Poll::Ready(result) = first_poll(pin!(future)) else { panic!("the call had to wait") };
    result.unwrap()
}

#[tokio::test]
async fn every_handle_on_the_file_routes_in_its_first_poll() {
    let folder = Folder::new();
    let earlier = folder.open().await.state();
    let journal = folder.open().await.attach(None).await.unwrap().journal;
    let engine = Recorder::on(&journal);
    let later = Db::open(folder.0.path().join(".").join("test.db")).await.unwrap();

    assert_eq!(at_once(earlier.get("n")), Some(5));
    at_once(earlier.set_with_trigger("a", 1, "why"));
    at_once(later.state().delete("a"));
    assert_eq!(at_once(earlier.update("n", |n: Option<u8>| n.unwrap() + 1)), 6);
    at_once(earlier.restore(&BTreeMap::from([("b".into(), json!(2))]).into(), None));
    at_once(later.tasks().with_task("review", None, async || Ok(())));
    assert_eq!(at_once(later.tasks().get_current_iteration()), 3);
    assert_eq!(at_once(later.vcs().add_report(NewReport::new("note", "hi"))), 8);
    later.with_execution("other").state().set("elsewhere", 1).await.unwrap();
    let expected = [
        r#"[[["a",1]],"why",false]"#,
        r#"[[["a",null]],null,false]"#,
        "update n 6",
        r#"[[["n",null],["b",2]],"restore",true]"#,
        "start review",
        "end 7 completed",
        "report hi",
    ];
    assert_eq!(engine.calls(), expected);

    drop(journal);
    assert_eq!(earlier.get::<u8>("n").await, Ok(None));
}

#[tokio::test]
async fn replay_reads_the_flushed_history_and_writes_through_the_engine() {
    let db = memory().await;
    db.state().set_many([("a", 1), ("b", 2)]).await.unwrap();
    db.state().set("a", 3).await.unwrap();
    let journal = db.attach(None).await.unwrap().journal;
    let engine = Recorder::on(&journal);
    db.state().replay_to(1).await.unwrap();
    assert_eq!(engine.calls(), ["flush", r#"[[["n",null],["a",1],["b",2]],"replay_to(1)",true]"#]);
}

#[tokio::test]
async fn a_task_that_the_engine_does_not_know_gets_a_typed_error() {
    let db = memory().await;
    let journal = db.attach(None).await.unwrap().journal;
    let _engine = Recorder::on(&journal);
    journal.commit(of_tasks(vec![completed(task(1, "a"), 2), task(3, "b")])).await.unwrap();
    let complete = async |id| db.tasks().complete(TaskId::new(id)).await.unwrap_err();
    assert!(matches!(complete(1).await, Error::TaskEnded { .. }));
    assert!(matches!(complete(2).await, Error::UnknownTask { .. }));
    assert!(matches!(complete(3).await, Error::Refused(_)));
}

#[tokio::test]
async fn a_task_dropped_after_its_run_does_not_touch_the_next_run() {
    let db = memory().await;
    let journal = db.attach(None).await.unwrap().journal;
    let engine = Recorder::on(&journal);
    let tasks = db.tasks();
    let mut work = Box::pin(tasks.with_task("slow", None, pending::<Result<()>>));
    assert!(first_poll(work.as_mut()).is_pending());
    drop((journal, engine));

    let journal = db.attach(None).await.unwrap().journal;
    let next = Recorder::on(&journal);
    drop(work);
    assert!(next.calls().is_empty());
}
