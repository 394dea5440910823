use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use serde_json::json;
use smithers_db::engine::NodeKind::{Element, Fact, Root, Step};
use smithers_db::engine::*;
use smithers_db::*;

use crate::fixtures::*;

fn launch(params: &str) -> Launch {
    Launch {
        workflow: "fix_tests".into(),
        dir: OsString::from_vec(b"/project/\xff".into()).into(),
        params: params.into(),
        exe: "/bin/fix".into(),
        args: vec!["--check".into(), "".into(), OsString::from_vec(vec![0xfe])],
    }
}

fn ids(executions: Vec<Execution>) -> Vec<String> {
    executions.into_iter().map(|execution| execution.id).collect()
}

#[tokio::test]
async fn the_status_follows_the_owner() {
    let folder = Folder::new();
    for db in [folder.open().await, memory().await] {
        let get = async || db.executions().get("default").await.unwrap();
        db.state().set("n", 1).await.unwrap();
        assert_eq!(get().await, None);

        let attached = db.attach(Some(&launch("a"))).await.unwrap();
        let running = get().await.unwrap();
        assert_eq!((running.status, running.pid), (Status::Running, Some(std::process::id())));
        drop(attached.journal.commit(Batch::default()));
        drop(attached);
        assert_eq!(get().await.unwrap().status, Status::Interrupted);

        let journal = db.attach(None).await.unwrap().journal;
        journal.commit(finishing(Status::Exhausted, Some("10 rounds"))).await.unwrap();
        let ended = get().await.unwrap();
        assert_eq!(format!("{}: {}", ended.status, ended.reason.unwrap()), "exhausted: 10 rounds");
        assert_eq!((ended.launch, ended.started_at), (Some(launch("a")), running.started_at));
        assert!(ended.ended_at.is_some());
    }
}

#[tokio::test]
async fn executions_are_listed_and_matched_newest_first() {
    let db = memory().await;
    for (id, params) in [("one", "a"), ("two", "a"), ("three", "b")] {
        db.with_execution(id).attach(Some(&launch(params))).await.unwrap();
    }
    let executions = db.executions();
    let page = executions.list(Page::first(2)).await.unwrap();
    assert_eq!(ids(executions.list(Page::ALL.after(page[1].number)).await.unwrap()), ["one"]);
    assert_eq!(ids(page), ["three", "two"]);

    let other_flags = Launch { args: vec![], ..launch("a") };
    assert_eq!(executions.latest_like(&other_flags).await.unwrap().unwrap().id, "two");
    let elsewhere = Launch { dir: "/other".into(), ..launch("a") };
    assert_eq!(executions.latest_like(&elsewhere).await, Ok(None));
}

#[test]
fn new_ids_differ_even_when_the_application_seeds_its_generator() {
    let ids = [(); 2].map(|()| {
        fastrand::seed(1);
        new_execution_id()
    });
    assert_ne!(ids[0], ids[1]);
    assert!(ids[0].len() == 10 && ids[0] == ids[0].to_lowercase());
}

#[tokio::test]
async fn a_fork_copies_what_came_before_and_reopens_what_was_running() {
    let db = memory().await;
    let Attached { journal, mut ledger, .. } = db.attach(Some(&launch("a"))).await.unwrap();
    let nodes = vec![
        ended(node(1, TOP, Root, "main"), 20),
        ended(node(2, 1, Element, "Parallel"), 19),
        ended(node(3, 2, Step, "slow"), 18),
        ended(node(5, 2, Step, "quick"), 9),
        ended(node(10, 2, Fact, "seen"), 10),
        ended(node(13, 2, Step, "late"), 16),
    ];
    let text = "a long text ".repeat(50);
    let entry = Entry::Text { text: "hello".into() };
    let batch = Batch {
        remembered: Vec::new(),
        changes: Vec::new(),
        signals: Vec::new(),
        nodes: nodes.clone(),
        tasks: [(4, 17), (6, 8), (14, 15)].map(|(id, end)| completed(task(id, "x"), end)).into(),
        transitions: [(7, "1"), (11, "2"), (21, "3")]
            .map(|(id, end)| set(&mut ledger, id, "k", text.clone() + end))
            .into(),
        reports: vec![(12, NewReport::new("note", "early")), (22, NewReport::new("note", "late"))],
        transcript: vec![TranscriptRow { task: 6, index: 0, at: 1, entry }],
        handled: vec![],
        finish: None,
    };
    journal.commit(batch).await.unwrap();
    let executions = db.executions();
    let steps = executions.steps("default").await.unwrap();
    let paths: Vec<_> = steps.iter().map(|(id, path, _)| format!("{id} {path}")).collect();
    assert_eq!(
        paths,
        ["1 ", "2 Parallel", "3 Parallel/slow", "5 Parallel/quick", "13 Parallel/late"]
    );

    executions.fork("default", 13, "copy").await.unwrap();
    assert_eq!(executions.steps("default").await.unwrap(), steps);
    assert_eq!(statuses(&db).await, [TaskStatus::Completed; 3]);

    let listed = executions.latest_like(&launch("a")).await.unwrap().unwrap();
    assert_eq!((&*listed.id, listed.forked_from.as_deref()), ("copy", Some("default")));
    let copy = db.with_execution("copy");
    let fork = copy.attach(None).await.unwrap();
    assert_eq!(
        (fork.previous, fork.moment, fork.restored_at),
        (Some(Status::Interrupted), 13, None)
    );
    assert_eq!(fork.ledger.get("k"), Some(&json!(text + "2")));
    let slow = NodeRow { end: None, ..nodes[2].clone() };
    assert_eq!(
        fork.journal.children(&[2]).await.unwrap(),
        [slow, nodes[3].clone(), nodes[4].clone()]
    );
    assert_eq!(statuses(&copy).await, [TaskStatus::Failed, TaskStatus::Completed]);
    assert_eq!(fork.journal.count_done(0).await, Ok(1));
    assert_eq!(copy.vcs().reports().await.unwrap().len(), 1);
    assert_eq!(copy.tasks().transcript(TaskId::new(6), Page::ALL).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_fork_needs_a_known_source_and_a_new_id() {
    let db = memory().await;
    db.attach(None).await.unwrap();
    let executions = db.executions();
    let unknown = Error::UnknownExecution { execution: "nope".into() };
    assert_eq!(executions.fork("nope", 1, "copy").await, Err(unknown.clone()));
    assert_eq!(executions.steps("nope").await, Err(unknown));
    let taken = Error::ExecutionExists { execution: "default".into() };
    assert_eq!(executions.fork("default", 1, "default").await, Err(taken));
    assert_eq!(ids(executions.list(Page::ALL).await.unwrap()), ["default"]);
}

#[tokio::test]
async fn an_id_means_its_own_execution_before_those_that_start_with_it() {
    let db = memory().await;
    for id in ["ab", "abc", "abd"] {
        db.with_execution(id).attach(None).await.unwrap();
    }
    let matching = async |id| {
        let found = db.executions().matching(id).await.unwrap();
        found.into_iter().map(|execution| execution.id).collect::<Vec<_>>()
    };
    assert_eq!(matching("ab").await, ["ab"]);
    assert_eq!(matching("a").await, ["abd", "abc", "ab"]);
    assert!(matching("b").await.is_empty());
    assert!(matching("").await.is_empty());
}
