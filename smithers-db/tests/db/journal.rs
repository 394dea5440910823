use std::fs;
use std::time::Duration;

use serde_json::json;
use smithers_db::engine::NodeKind::{Element, Fact, Iteration, Root, Step};
use smithers_db::engine::*;
use smithers_db::*;
use tokio::time::timeout;

use crate::fixtures::*;

#[tokio::test]
async fn a_crash_keeps_every_commit_that_was_submitted() {
    let folder = Folder::new();
    let db = folder.open().await;
    let Attached {
        journal, mut ledger, moment, previous, restored_at, last_active, iteration, ..
    } = db.attach(None).await.unwrap();
    assert_eq!((moment, previous, restored_at, last_active, iteration), (0, None, None, None, 0));
    for id in 1..=50 {
        drop(journal.commit(of_transitions(vec![set(&mut ledger, id, "n", id)])));
    }
    drop(journal.commit(of_tasks(vec![TaskRow { iteration: 3, ..task(51, "a") }])));
    drop((journal, db));

    let db = folder.open().await;
    let again = db.attach(None).await.unwrap();
    assert_eq!(again.ledger.get("n"), Some(&json!(50)));
    // Failing the orphaned task took a moment of its own.
    assert_eq!((again.moment, again.previous, again.iteration), (52, Some(Status::Interrupted), 3));
    assert!(again.last_active.is_some_and(|at| at <= now()));
    assert_eq!(statuses(&db).await, [TaskStatus::Failed]);
    assert_eq!(db.tasks().error(TaskId::new(51)).await.unwrap().as_deref(), Some("interrupted"));
}

#[tokio::test]
async fn the_clock_covers_every_kind_of_row_and_direct_writes() {
    let db = memory().await;
    let reports = vec![(9, NewReport::new("note", "x"))];
    for (batch, clock) in [
        (of_nodes(vec![ended(node(1, TOP, Root, "root"), 4)]), 4),
        (of_tasks(vec![completed(task(2, "a"), 7)]), 7),
        (Batch { reports, ..Batch::default() }, 9),
        (of_nodes(vec![node(1, TOP, Root, "root")]), 9),
    ] {
        db.attach(None).await.unwrap().journal.commit(batch).await.unwrap();
        assert_eq!(db.attach(None).await.unwrap().moment, clock);
    }
    db.state().set("n", 1).await.unwrap();
    db.state().restore(&Snapshot::default(), None).await.unwrap();
    db.state().set("n", 2).await.unwrap();
    let attached = db.attach(None).await.unwrap();
    assert_eq!((attached.moment, attached.restored_at), (12, Some(11)));
}

#[tokio::test]
async fn a_second_owner_is_refused() {
    let folder = Folder::new();
    for db in [folder.open().await, memory().await] {
        let db = db.with_execution("../any/\0 text");
        let owner = db.attach(None).await.unwrap();
        let (execution, pid) = (db.execution_id().to_owned(), std::process::id());
        let busy = Error::Busy { execution: execution.clone(), pid };
        assert_eq!(db.attach(None).await.unwrap_err(), busy);
        assert_eq!(db.state().set("n", 1).await, Err(Error::Owned { execution, pid }));
        db.with_execution("other").attach(None).await.unwrap();

        owner.journal.commit(finishing(Status::Failed, None)).await.unwrap();
        drop(owner);
        assert_eq!(db.attach(None).await.unwrap().previous, Some(Status::Failed));
    }
}

#[tokio::test]
async fn attach_waits_for_the_last_owners_children() {
    let folder = Folder::new();
    let db = folder.open().await;
    let inherited =
        db.attach(None).await.unwrap().journal.children_lock().unwrap().try_clone().unwrap();
    assert!(timeout(Duration::from_millis(50), db.attach(None)).await.is_err());

    tokio::time::pause();
    assert!(matches!(db.attach(None).await, Err(Error::ChildrenAlive { seconds: 30, .. })));
    tokio::time::resume();
    drop(inherited);
    db.attach(None).await.unwrap();
}

#[tokio::test]
async fn children_start_at_the_newest_iteration() {
    let journal = memory().await.attach(None).await.unwrap().journal;
    let nodes = vec![
        node(1, TOP, Root, "root"),
        NodeRow { detail: Some("arm".into()), reopened: 2, position: 7, ..node(2, 1, Step, "a") },
        node(3, 1, Element, "Ralph"),
        node(4, 3, Fact, "old"),
        node(5, 3, Iteration, "1"),
        node(6, 3, Iteration, "2"),
        node(7, 3, Fact, "new"),
    ];
    drop(journal.commit(of_nodes(nodes.clone())));
    let step = ended(nodes[1].clone(), 8);
    drop(journal.commit(of_nodes(vec![step.clone()])));
    let expected = [&nodes[5], &nodes[6], &nodes[0], &step, &nodes[2]].map(Clone::clone);
    assert_eq!(journal.children(&[3, TOP, 99, 1]).await.unwrap(), expected);

    drop(journal.commit(of_nodes(vec![nodes[1].clone()])));
    assert_eq!(journal.children(&[1]).await.unwrap(), nodes[1..3]);
}

#[tokio::test]
async fn a_wide_batch_is_written_whole_and_its_last_rows_win() {
    let db = memory().await;
    let journal = db.attach(None).await.unwrap().journal;
    let open: Vec<_> = (1..=1000).map(|id| node(id, TOP, Step, "step")).collect();
    let done: Vec<_> = open.iter().map(|node| ended(node.clone(), node.id + 1000)).collect();
    let tasks = (2001..2513).map(|id| completed(task(id, "a"), id)).collect();
    journal.commit(Batch { tasks, ..of_nodes([open, done.clone()].concat()) }).await.unwrap();
    assert_eq!(journal.children(&[TOP]).await.unwrap(), done);
    assert_eq!(db.tasks().get_total_count(0).await, Ok(512));
}

#[tokio::test]
async fn spend_and_completed_tasks_are_counted_from_a_moment_on() {
    let db = memory().await;
    let journal = db.attach(None).await.unwrap().journal;
    let usage =
        |tokens, cost_usd| Some(Usage { output_tokens: tokens, cost_usd, ..Usage::default() });
    let tasks = vec![
        TaskRow { usage: usage(1, Some(0.3)), ..completed(task(1, "a"), 9) },
        TaskRow { usage: usage(2, Some(0.25)), ..completed(task(2, "a/b"), 9) },
        TaskRow { usage: usage(4, None), ..task(3, "ab") },
        TaskRow { usage: usage(8, None), ..task(4, "a%") },
        completed(task(5, "a/c"), 9),
    ];
    journal.commit(of_tasks(tasks)).await.unwrap();

    for (since, tokens) in [(0, 15), (2, 14), (5, 0)] {
        assert_eq!(journal.spend(since).await.unwrap().tokens(), tokens, "since {since}");
    }
    let all = journal.spend(0).await.unwrap();
    assert_eq!((all.cost_usd, all.calls, all.unpriced_calls), (0.55, 4, 2));
    assert_eq!(db.tasks().usage(TaskId::new(3)).await, Ok(usage(4, None)));
    for (since, done) in [(0, 3), (1, 3), (2, 2), (6, 0)] {
        assert_eq!(journal.count_done(since).await, Ok(done));
    }
}

#[tokio::test]
async fn messages_are_handled_or_refused_and_a_stale_cancel_is_dropped() {
    let db = memory().await;
    let inbox = db.inbox();
    assert!(matches!(inbox.send(Message::Cancel).await, Err(Error::UnknownExecution { .. })));
    let journal = db.attach(None).await.unwrap().journal;
    let messages = [
        Message::SetState { key: "n".into(), value: json!(1) },
        Message::Answer { request: 4, value: json!(null) },
        Message::Answer { request: 5, value: json!(true) },
        Message::Cancel,
    ];
    let mut sent = Vec::new();
    for message in messages {
        sent.push((inbox.send(message.clone()).await.unwrap(), message));
    }
    let sent = sent.into_iter().map(|(id, message)| (id, Ok(message))).collect::<Vec<_>>();
    assert_eq!(journal.inbox().await.unwrap(), sent);
    let handled = vec![(sent[0].0, None), (sent[1].0, Some("nobody asked".into()))];
    drop(journal.commit(Batch { handled, ..Batch::default() }));
    assert_eq!(journal.inbox().await.unwrap(), sent[2..]);

    drop(journal);
    assert_eq!(db.attach(None).await.unwrap().journal.inbox().await.unwrap(), sent[2..3]);
    let refused = |reason: &str| Receipt::Refused(reason.into());
    let receipts = [
        Receipt::Handled,
        refused("nobody asked"),
        Receipt::Pending,
        refused("the run had already ended"),
    ];
    for ((id, _), receipt) in sent.iter().zip(receipts) {
        assert_eq!(inbox.outcome(*id).await, Ok(receipt));
    }
    assert!(matches!(inbox.outcome(99).await, Err(Error::UnknownMessage { id: 99, .. })));
}

#[tokio::test]
async fn nothing_follows_a_failed_commit() {
    let db = memory().await;
    let Attached { journal, mut ledger, .. } = db.attach(None).await.unwrap();
    let row = set(&mut ledger, 1, "n", 1);
    journal.commit(of_transitions(vec![row.clone()])).await.unwrap();

    let twice = Batch { tasks: vec![task(2, "a")], ..of_transitions(vec![row]) };
    let error = journal.commit(twice).await.unwrap_err();
    assert_eq!(journal.commit(of_tasks(vec![task(3, "b")])).await, Err(error.clone()));
    assert_eq!(journal.commit(finishing(Status::Completed, None)).await, Err(error));

    drop(journal);
    let again = db.attach(None).await.unwrap();
    assert_eq!((again.moment, again.previous), (1, Some(Status::Interrupted)));
    assert_eq!(statuses(&db).await, []);
    again.journal.commit(of_tasks(vec![task(2, "a")])).await.unwrap();
}

#[tokio::test]
async fn a_deleted_or_replaced_file_fails_the_next_commit() {
    for (name, replace) in [("test.db", false), ("test.db", true), ("test.db-wal", false)] {
        let folder = Folder::new();
        let journal = folder.open().await.attach(None).await.unwrap().journal;
        let path = folder.0.path().join(name);
        fs::remove_file(&path).unwrap();
        if replace {
            fs::write(&path, "").unwrap();
        }
        let error = journal.commit(of_tasks(vec![task(1, "a")])).await.unwrap_err();
        assert!(matches!(error, Error::Replaced { .. }), "{error}");
    }
}
