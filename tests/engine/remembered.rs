//! `create_remembered`: a value that goes from one execution to the next.

use smithers::prelude::*;

use crate::execution::{Crash, Execution, Fuse};
use crate::log::{Log, Say};

/// Says which night its body found, and counts this one.
#[component]
fn Night(log: Log, fuse: Option<Fuse>) -> Workflow {
    let nights = create_remembered("nights", 0);
    let found = nights.get();
    workflow! {
        nights.update(|nights| *nights += 1);
        if let Some(fuse) = &fuse { <Crash fuse={fuse.clone()} /> }
        <Say log={log}>"{found} to {nights}"</Say>
    }
}

fn night(execution: &Execution, crashes: bool) -> Workflow {
    let log = execution.log;
    let fuse = crashes.then(|| execution.fuse.clone());
    workflow! { <Night log={log} maybe_fuse={fuse} /> }
}

async fn whole_night(db: &Db, id: &str) -> String {
    let execution = Execution::of(db.with_execution(id));
    assert_eq!(execution.run(night(&execution, false)).await.exit_code(), 0);
    execution.log.take()
}

#[tokio::test]
async fn it_starts_from_what_the_last_execution_left_even_after_a_crash() {
    let db = Db::in_memory().await.unwrap();
    assert_eq!(whole_night(&db, "first").await, "0 to 1");
    let second = Execution::of(db.with_execution("second"));
    second.crash(night(&second, true)).await;
    assert_eq!(whole_night(&db, "third").await, "2 to 3");
}

#[tokio::test]
async fn a_resume_sees_the_value_that_it_started_from() {
    let db = Db::in_memory().await.unwrap();
    whole_night(&db, "first").await;
    let second = Execution::of(db.with_execution("second"));
    second.crash(night(&second, true)).await;
    second.run(night(&second, true)).await;
    assert_eq!((second.log.take(), second.notices.take()), ("1 to 2".into(), String::new()));
}

#[tokio::test]
async fn a_resume_goes_on_with_its_own_value_and_does_not_replace_what_it_leaves_unchanged() {
    let db = Db::in_memory().await.unwrap();
    let first = Execution::of(db.with_execution("first"));
    first.crash(night(&first, true)).await;
    whole_night(&db, "second").await;
    first.run(night(&first, true)).await;
    assert_eq!(first.log.take(), "0 to 1");
    assert!(first.notices.take().contains("left the remembered `nights` with another value"));
    assert_eq!(whole_night(&db, "third").await, "2 to 3");
}

#[tokio::test]
async fn what_overlapping_executions_add_is_all_kept() {
    #[component]
    fn Adds(units: [&'static str; 2], log: Log, fuse: Option<Fuse>) -> Workflow {
        let done = create_remembered("done", std::collections::BTreeSet::<String>::new());
        let found = Vec::from_iter(done.get()).concat();
        workflow! {
            done.update(|done| _ = done.insert(units[0].into()));
            if let Some(fuse) = &fuse { <Crash fuse={fuse.clone()} /> }
            done.update(|done| _ = done.insert(units[1].into()));
            <Say log={log}>"found {found}"</Say>
        }
    }
    fn adds(execution: &Execution, units: [&'static str; 2], crashes: bool) -> Workflow {
        let log = execution.log;
        let fuse = crashes.then(|| execution.fuse.clone());
        workflow! { <Adds units={units} log={log} maybe_fuse={fuse} /> }
    }

    let db = Db::in_memory().await.unwrap();
    let [first, second, third] = ["1", "2", "3"].map(|id| Execution::of(db.with_execution(id)));
    first.crash(adds(&first, ["a", "b"], true)).await;
    second.run(adds(&second, ["c", "d"], false)).await;
    first.run(adds(&first, ["a", "b"], true)).await;
    third.run(adds(&third, ["e", "f"], false)).await;
    assert_eq!([second.log.take(), third.log.take()], ["found a", "found abcd"]);
}

#[tokio::test]
async fn of_two_changes_that_conflict_the_later_wins_whichever_execution_began_first() {
    #[component]
    fn Sets(to: &'static str, log: Log, fuse: Option<Fuse>) -> Workflow {
        let last = create_remembered("last", String::new());
        let found = last.get();
        workflow! {
            if let Some(fuse) = &fuse { <Crash fuse={fuse.clone()} /> }
            last.set(to.into());
            <Say log={log}>"found {found}"</Say>
        }
    }
    fn sets(execution: &Execution, to: &'static str, crashes: bool) -> Workflow {
        let log = execution.log;
        let fuse = crashes.then(|| execution.fuse.clone());
        workflow! { <Sets to={to} log={log} maybe_fuse={fuse} /> }
    }

    let db = Db::in_memory().await.unwrap();
    let [first, second, third] = ["1", "2", "3"].map(|id| Execution::of(db.with_execution(id)));
    first.crash(sets(&first, "late", true)).await;
    second.run(sets(&second, "early", false)).await;
    // Times are stored to the millisecond.
    tokio::time::sleep(Duration::from_millis(2)).await;
    first.run(sets(&first, "late", true)).await;
    third.run(sets(&third, "", false)).await;
    assert_eq!(third.log.take(), "found late");
}

#[tokio::test]
async fn it_outlasts_the_deletion_of_its_execution_and_one_that_never_creates_it() {
    let db = Db::in_memory().await.unwrap();
    whole_night(&db, "first").await;
    assert_eq!(db.executions().delete_finished(&["first".into()]).await.unwrap(), 1);
    Execution::of(db.with_execution("other")).run(workflow! { <Task run={|| {}} /> }).await;
    assert_eq!(whole_night(&db, "second").await, "1 to 2");
}

#[tokio::test]
async fn a_fresh_mount_does_not_reset_it() {
    let db = Db::in_memory().await.unwrap();
    let log = Log::new();
    for id in ["first", "second"] {
        let execution = Execution::of(db.with_execution(id));
        let flow = workflow! { <Ralph max_iterations=2 allow_limit><Night log={log} /></Ralph> };
        execution.run(flow).await;
        assert_eq!(execution.notices.take(), "");
    }
    assert_eq!(log.take(), "0 to 1, 1 to 2, 2 to 3, 3 to 4");
}

#[tokio::test]
async fn scripted_runs_remember_apart() {
    let db = Db::in_memory().await.unwrap();
    whole_night(&db, "real").await;
    let execution = Execution::of(db.clone());
    for id in ["scripted", "scripted again"] {
        let runner = Agents::new().checkpoints(false).scripted(ScriptedAgent::new([])).runner();
        runner.db(db.with_execution(id)).run(night(&execution, false)).await.unwrap();
    }
    assert_eq!(execution.log.take(), "0 to 1, 1 to 2");
    assert_eq!(whole_night(&db, "real again").await, "1 to 2");
}

#[tokio::test]
async fn a_value_of_another_type_fails_until_it_is_forgotten() {
    #[component]
    fn Names(log: Log) -> Workflow {
        let nights = create_remembered("nights", "none".to_owned());
        workflow! { <Say log={log}>{nights}</Say> }
    }

    let db = Db::in_memory().await.unwrap();
    whole_night(&db, "first").await;
    let second = Execution::of(db.with_execution("second"));
    let log = second.log;
    let outcome = second.run(workflow! { <Names log={log} /> }).await.to_string();
    assert!(outcome.contains("without it with `Runner::forget(true)`"), "{outcome}");
    assert_eq!(whole_night(&db, "third").await, "1 to 2");
    second.runner().forget(true).run(workflow! { <Names log={log} /> }).await.unwrap();
    assert_eq!(log.take(), "none");
}
