use std::future::pending;
use std::pin::pin;
use std::task::{Context, Waker};

use serde_json::json;
use smithers_db::TaskStatus::{Completed, Failed, Running};
use smithers_db::engine::*;
use smithers_db::*;

use crate::fixtures::*;

#[tokio::test]
async fn tasks_start_end_and_are_counted() {
    let db = memory().await.with_execution("run");
    let tasks = db.tasks();
    let first = tasks.start("claude", "analyse").await.unwrap();
    let second = tasks.start("commit", None).await.unwrap();
    tasks.start("review", None).await.unwrap();
    tasks.complete(first).await.unwrap();
    tasks.fail(second).await.unwrap();

    assert_eq!(statuses(&db).await, [Completed, Failed, Running]);
    assert_eq!(tasks.get_current_iteration().await, Ok(0));
    assert_eq!((tasks.get_running_count(0).await, tasks.get_total_count(0).await), (Ok(1), Ok(3)));
    assert_eq!((tasks.get_running_count(1).await, tasks.get_total_count(1).await), (Ok(0), Ok(0)));
    assert_eq!(tasks.get(first).await.unwrap().component_name.as_deref(), Some("analyse"));
    assert_eq!(statuses(&db.with_execution("other")).await, []);
}

#[tokio::test]
async fn a_task_has_exactly_these_fields() {
    let db = memory().await;
    let row = TaskRow { iteration: 2, ..completed(task(1, "Ralph/Claude"), 2) };
    db.attach(None).await.unwrap().journal.commit(of_tasks(vec![row])).await.unwrap();
    let expected = json!([{
        "id": 1, "execution_id": "default", "iteration": 2, "component_type": "claude",
        "component_name": null, "status": "completed", "started_at": "1970-01-01T00:00:01Z",
        "completed_at": "1970-01-01T00:00:01.25Z", "duration_ms": 250, "path": "Ralph/Claude"
    }]);
    assert_eq!(json!(db.tasks().list().await.unwrap()), expected);
    assert_eq!(db.tasks().get_current_iteration().await, Ok(2));
}

#[tokio::test]
async fn an_unknown_or_finished_task_is_an_error_and_changes_nothing() {
    let db = memory().await;
    let tasks = db.tasks();
    let id = tasks.start("claude", None).await.unwrap();
    tasks.complete(id).await.unwrap();
    let before = tasks.list().await;

    let ended = Err(Error::TaskEnded { id, status: Completed });
    assert_eq!((tasks.complete(id).await, tasks.fail(id).await), (ended.clone(), ended));
    for id in [0, -1, 99, Seq::MAX].map(TaskId::new) {
        let unknown = Error::UnknownTask { execution: "default".into(), id };
        assert_eq!(tasks.complete(id).await, Err(unknown.clone()));
        assert_eq!(tasks.transcript(id, Page::ALL).await, Err(unknown));
    }
    assert_eq!(tasks.list().await, before);
}

#[tokio::test]
async fn with_task_fails_on_an_error_a_panic_or_a_drop() {
    let folder = Folder::new();
    let db = folder.open().await;
    let tasks = db.tasks();
    assert_eq!(tasks.with_task("ok", None, async || tasks.get_running_count(0).await).await, Ok(1));

    let refusal = Err::<(), _>(Error::Refused("no".into()));
    assert_eq!(tasks.with_task("error", None, async || refusal.clone()).await, refusal);

    let spawned = tasks.clone();
    let panics = async || -> Result<()> { panic!("in a task") };
    assert!(
        tokio::spawn(async move { spawned.with_task("panic", None, panics).await }).await.is_err()
    );

    let began = tokio::sync::Notify::new();
    let hangs = async || -> Result<()> {
        began.notify_one();
        pending().await
    };
    tokio::select! {
        _ = tasks.with_task("dropped while working", None, hangs) => unreachable!(),
        () = began.notified() => {}
    }
    {
        let work = pin!(tasks.with_task("dropped while starting", None, pending::<Result<()>>));
        assert!(work.poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
    assert_eq!(statuses(&db).await, [Completed, Failed, Failed, Failed, Failed]);
}

#[tokio::test]
async fn a_transcript_is_read_in_pages() {
    let db = memory().await;
    let entries = [
        Entry::Prompt { text: "fix\0it".into() },
        Entry::ToolCall { id: "1".into(), name: "Edit".into(), input: json!({"n": u64::MAX}) },
        Entry::ToolResult { id: "1".into(), text: "ok".into(), is_error: false },
    ];
    let rows = entries.iter().cloned().zip(0..);
    let transcript =
        rows.map(|(entry, index)| TranscriptRow { task: 1, index, at: 5, entry }).collect();
    let batch = Batch { transcript, ..of_tasks(vec![task(1, "a"), task(2, "b")]) };
    db.attach(None).await.unwrap().journal.commit(batch).await.unwrap();

    let (tasks, id) = (db.tasks(), TaskId::new(1));
    let mut read = tasks.transcript(id, Page::first(2)).await.unwrap();
    assert_eq!(read.len(), 2);
    read.extend(tasks.transcript(id, Page::ALL.after(read[1].index)).await.unwrap());
    assert!(read.iter().map(|item| &item.entry).eq(&entries));
    assert_eq!(tasks.transcript(TaskId::new(2), Page::ALL).await, Ok(vec![]));
}

#[test]
fn spend_adds_and_removes_exactly() {
    let priced = |cost| Usage {
        input_tokens: 1,
        output_tokens: 2,
        cache_write_tokens: 4,
        cache_read_tokens: 8,
        cost_usd: cost,
        estimated_usd: None,
    };
    let mut spend = Spend::default();
    (0..10).for_each(|_| spend.add(&priced(Some(0.1))));
    let ten = spend;
    assert_eq!((ten.cost_usd, ten.tokens(), ten.cache_read_tokens, ten.calls), (1.0, 70, 80, 10));

    for cost in [None, Some(f64::NAN), Some(0.7)] {
        spend.add(&priced(cost));
        assert_eq!(spend.unpriced_calls, u64::from(cost != Some(0.7)));
        spend.remove(&priced(cost));
        assert_eq!(spend, ten);
    }
}

#[tokio::test]
async fn reports_come_back_in_order() {
    let vcs = memory().await.vcs();
    let finding =
        NewReport::new("finding", "Leak").severity(Severity::Critical).content("In `parse`");
    let first = vcs.add_report(finding.data(json!({"line": 3}))).await.unwrap();
    vcs.add_report(NewReport::new("progress", "Half way")).await.unwrap();

    let reports = vcs.reports().await.unwrap();
    let seen =
        reports.iter().map(|r| json!([r.report_type, r.severity, r.title, r.content, r.data]));
    let expected = [
        json!(["finding", "critical", "Leak", "In `parse`", {"line": 3}]),
        json!(["progress", "info", "Half way", "", null]),
    ];
    assert!(seen.eq(expected));
    assert_eq!(reports[0].id, first);
    assert!([Severity::Info, Severity::Warning, Severity::Error, Severity::Critical].is_sorted());
}
