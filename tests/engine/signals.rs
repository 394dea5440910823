//! Signals that have no name, across a resume.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smithers::prelude::*;
use smithers::{Flow, Outcome};

use crate::execution::{Crash, Execution, Fuse};
use crate::log::{Log, Say};

#[tokio::test]
async fn a_paid_step_before_a_write_and_a_failure_is_paid_for_once() {
    #[component]
    fn Work() -> Workflow {
        let phase = create_signal("research");
        workflow! {
            <Claude on_finished={|_| phase.set("test")}>"Research."</Claude>
            <Fail reason={phase.get()} />
        }
    }
    let execution = Execution::new().await;
    let script = ScriptedAgent::new([Turn::reply("Done.").cost(1.0).repeat()]);
    let run = async |workflow: Workflow| {
        let runner = Agents::new().scripted(script.clone()).runner().db(execution.db.clone());
        runner.run(workflow).await.unwrap_or_else(Outcome::from)
    };
    for _ in 0..3 {
        assert_eq!(run(workflow! { <Work /> }).await.to_string(), "failed: Work/Fail: test");
    }
    assert_eq!(script.prompts(), ["Research."]);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Store)]
struct Notes {
    last: Option<&'static str>,
    found: Vec<String>,
    scores: BTreeMap<String, u32>,
}

#[tokio::test]
async fn signals_and_stores_come_back_as_they_were_and_are_no_keys_of_the_state() {
    #[component]
    fn Work(log: Log, fuse: Fuse) -> Workflow {
        let phase = create_signal(Some("start"));
        let notes = create_store(Notes::default());
        workflow! {
            for word in ["one", "two"] {
                <Say log={log} on_finished={|said| {
                    notes.scores().insert(word, 1);
                    notes.found().push(said);
                    notes.last().set(Some(word));
                }}>{word}</Say>
                notes.scores().key(word).update(|score| *score += 1);
            }
            phase.set(None);
            <Crash fuse={fuse} />
            <Say log={log}>"{phase:?} {notes:?}"</Say>
        }
    }
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    execution.crash(workflow! { <Work log={log} fuse={fuse.clone()} /> }).await;
    execution.run(workflow! { <Work log={log} fuse={fuse.clone()} /> }).await;
    assert_eq!(
        log.take(),
        r#"one, two, None Notes { last: Some("two"), found: ["one", "two"], scores: {"one": 2, "two": 2} }"#
    );
    assert_eq!(execution.notices.take(), "");
    assert_eq!(execution.db.state().get_all().await.unwrap(), BTreeMap::new());
}

#[tokio::test]
async fn a_signal_keeps_the_value_that_it_started_from_and_twins_keep_their_own() {
    #[component]
    fn Twin(log: Log, fuse: Fuse, start: u32) -> Workflow {
        let untouched = create_signal(start);
        let count = create_signal(0);
        workflow! {
            count.set(untouched.get() * 10);
            <Task run={async || if untouched.get() == 2 { fuse.blow().await } else { fuse.blown().await }} />
            <Say log={log}>"{untouched} {count}"</Say>
        }
    }
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let workflow = |first: u32| {
        workflow! {
            <Parallel max_concurrency=2>
                <Twin log={log} fuse={fuse.clone()} start={first} />
                <Twin log={log} fuse={fuse.clone()} start={first + 1} />
            </Parallel>
        }
    };
    execution.crash(workflow(1)).await;
    log.take();
    execution.run(workflow(7)).await;
    assert_eq!(log.take(), "1 10, 2 20");
}

#[tokio::test]
async fn a_signal_above_a_provider_resumes_with_it() {
    #[component]
    fn Program(db: Db, log: Log, is_mended: bool) -> Workflow {
        let rounds = create_signal(0);
        workflow! {
            <SmithersProvider db={db}>
                <Say log={log} on_finished={|_| rounds.set(1)}>"paid"</Say>
                <Task run={|| if is_mended { Ok(()) } else { anyhow::bail!("broken") }} />
                <Say log={log}>{rounds}</Say>
            </SmithersProvider>
        }
    }
    let (db, log) = (&Db::in_memory().await.unwrap(), Log::new());
    for is_mended in [false, false, true] {
        let run = smithers::run(
            workflow! { <Program db={db.clone()} log={log} is_mended={is_mended} /> },
        );
        assert_eq!(run.await.is_ok(), is_mended);
    }
    assert_eq!(log.take(), "paid, 1");
}

#[tokio::test]
async fn a_fork_has_the_signals_of_its_moment() {
    let execution = Execution::new().await;
    let (log, db) = (execution.log, &execution.db);
    let counting = || {
        let count = create_signal(0);
        workflow! {
            count.set(1);
            <Say name="here" log={log} on_finished={|_| count.set(2)}>{count}</Say>
        }
    };
    execution.run(workflow! { {counting()} }).await;
    let steps = db.executions().steps("default").await.unwrap();
    let (here, ..) = steps.iter().find(|(_, path, _)| path.ends_with("Say(here)")).unwrap();
    db.executions().fork("default", *here, "fork").await.unwrap();
    Execution::of(db.with_execution("fork")).run(workflow! { {counting()} }).await;
    assert_eq!(log.take(), "1, 1");
}

/// Crashes a component with the first body, in which `first` has become 1 and `second` 2. Then gives
/// what the component with the second body shows, or why it is refused.
macro_rules! after_edit {
    (
        $(#[$attribute:meta])?
        |$first:ident, $second:ident| { $($before:tt)* } => { $($after:tt)* } $shown:expr
    ) => {{
        fn steps(log: Log, fuse: Fuse, write: impl Fn() + Send + Sync + 'static, show: impl Fn() -> String + Send + Sync + 'static) -> Workflow {
            workflow! { write(); <Crash fuse={fuse} /> log.push(show()); }
        }
        let execution = Execution::new().await;
        let (log, fuse) = (execution.log, &execution.fuse);
        {
            after_edit!(@body $(#[$attribute])? Body, log, fuse, {
                $($before)*
                steps(log, fuse, move || { $first.set(1); $second.set(2) }, String::new)
            });
            execution.crash(workflow! { <Body log={log} fuse={fuse.clone()} /> }).await;
        }
        after_edit!(@body $(#[$attribute])? Body, log, fuse, { $($after)* steps(log, fuse, || {}, move || $shown) });
        match execution.runner().run(workflow! { <Body log={log} fuse={fuse.clone()} /> }).await {
            Ok(_) => Ok(log.take()),
            Err(error) => {
                assert!(error.is_refused() && log.take().is_empty(), "{error}");
                Err(error.to_string())
            }
        }
    }};
    (@body #[$attribute:meta] $name:ident, $log:ident, $fuse:ident, { $($body:tt)* }) => {
        #[$attribute]
        fn $name($log: Log, $fuse: Fuse) -> Workflow { $($body)* }
    };
    (@body $name:ident, $log:ident, $fuse:ident, { $($body:tt)* }) => {
        #[component]
        fn $name($log: Log, $fuse: Fuse) -> Workflow {
            fn plain($log: Log, $fuse: Fuse) -> Workflow { $($body)* }
            plain($log, $fuse)
        }
    };
}

#[tokio::test]
async fn signals_follow_their_variables_when_an_edit_moves_or_adds_them() {
    let shown = after_edit!(#[component] |a, b| {
        let a = create_signal(0);
        let b = create_signal(0);
    } => {
        let new = create_signal(0);
        new.set(9);
        let b = create_signal(0);
        let a = create_signal(0);
    } format!("{a} {b} {new}"));
    assert_eq!(shown.unwrap(), "1 2 9");
    let shown = after_edit!(#[component] |a, b| {
        let a = create_signal(0);
        let b = create_signal(0);
        let _limit = create_signal(3);
    } => {
        let a = create_signal(7);
        let _limit = create_signal(5);
    } format!("{a} {_limit}"));
    assert_eq!(shown.unwrap(), "1 5", "only a signal that never changed takes a new initial value");
}

#[tokio::test]
async fn a_renamed_or_retyped_signal_is_refused() {
    let renamed = after_edit!(#[component] |a, b| {
        let a = create_signal(0);
        let b = create_signal(0);
    } => {
        let a = create_signal(0);
        let c = create_signal(0);
    } format!("{a} {c}"));
    let renamed = renamed.unwrap_err();
    assert!(renamed.contains("`b` at") && renamed.contains("may have been renamed"), "{renamed}");
    let persisted = after_edit!(#[component] |a, b| {
        let a = create_signal(0);
        let b = create_signal(0);
    } => {
        let a = create_persisted("a", 0);
        let b = create_transient(0);
    } format!("{a} {b}"));
    assert!(persisted.unwrap_err().contains("has become a persisted or a transient one"));
    let retyped = after_edit!(#[component] |a, b| {
        let a = create_signal(0);
        let b = create_signal(0);
    } => {
        let a = create_signal(0);
        let b = create_signal("text");
    } format!("{a} {b}"));
    assert!(retyped.unwrap_err().contains("is not a `&str`"));
}

#[tokio::test]
async fn signals_of_a_plain_function_go_by_order_only_where_that_is_sure() {
    let distinct = after_edit!(|a, b| {
        let a = create_signal(0);
        let b = create_signal(5);
    } => {
        let a = create_signal(0);
        let b = create_signal(5);
        let new = create_signal(6);
    } format!("{a} {b} {new}"));
    assert_eq!(distinct.unwrap(), "1 2 6");
    let swapped = after_edit!(|a, b| {
        let a = create_signal(0);
        let b = create_signal(5);
    } => {
        let b = create_signal(5);
        let a = create_signal(0);
    } format!("{a} {b}"));
    assert!(swapped.unwrap_err().contains("known only by their order"));
}

#[tokio::test]
async fn signals_that_look_alike_are_refused_after_an_edit_until_the_user_accepts() {
    fn before(fuse: Fuse) -> Workflow {
        let a = create_signal(0);
        let _b = create_signal(0);
        workflow! { a.set(1); <Crash fuse={fuse} /> }
    }
    fn after(fuse: Fuse, log: Log) -> Workflow {
        let a = create_signal(0);
        let b = create_signal(0);
        workflow! { a.set(1); <Crash fuse={fuse} /> log.push(format!("{a} {b}")); }
    }
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let mounted = |is_edited: bool| -> Flow<'_> {
        workflow! { {(if is_edited { after(fuse.clone(), log) } else { before(fuse.clone()) })} }
    };
    execution.crash(mounted(false)).await;
    let refused = execution.run(mounted(true)).await;
    assert!(refused.is_refused() && refused.to_string().contains("accept_changes"), "{refused}");
    execution.runner().accept_changes(true).run(mounted(true)).await.unwrap();
    assert_eq!(log.take(), "1 0");
}

#[tokio::test]
async fn a_changed_transient_or_outside_signal_is_refused_with_the_price_until_a_restart() {
    for is_outside in [false, true] {
        let execution = Execution::new().await;
        let script = ScriptedAgent::new([Turn::reply("Done.").cost(1.5).repeat()]);
        let run = async |restart: bool, is_mended: bool| {
            let outside = create_signal(0);
            let work = move || {
                let changed = if is_outside { outside } else { create_transient(0) };
                workflow! {
                    <Claude on_finished={|_| changed.set(1)}>"Work."</Claude>
                    if !is_mended { <Fail /> }
                }
            };
            let runner = Agents::new().scripted(script.clone()).runner().db(execution.db.clone());
            runner.restart(restart).run(workflow! { {work()} }).await.unwrap_or_else(Outcome::from)
        };
        run(false, false).await;
        for _ in 0..2 {
            let refused = run(false, true).await.to_string();
            for part in
                ["tests/engine/signals.rs", "Runner::restart", "1 finished step", "cost $1.50"]
            {
                assert!(refused.contains(part), "{refused}");
            }
        }
        assert_eq!(script.prompts().len(), 1);
        let status = execution.db.executions().get("default").await.unwrap().unwrap().status;
        assert_eq!(status, Status::Failed);
        let restarted = run(true, true).await;
        assert_eq!((restarted.status(), restarted.spend.cost_usd), (Status::Completed, 3.0));
    }
}

#[tokio::test]
async fn a_transient_that_has_ended_or_belongs_to_a_task_is_no_obstacle() {
    #[component]
    fn Scratch() -> Workflow {
        let scratch = create_transient(0);
        workflow! { scratch.set(1); }
    }
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let workflow = || {
        workflow! {
            <Scratch />
            <Say log={log}>"first"</Say>
            <Task run={async || { create_signal(0).set(1); fuse.blow().await }} />
        }
    };
    execution.crash(workflow()).await;
    execution.runner().restart(true).run(workflow()).await.unwrap();
    assert_eq!(log.take(), "first");
}

#[tokio::test]
async fn a_value_that_json_cannot_hold_lets_the_run_go_on_and_refuses_only_a_resume() {
    for (value, is_refused) in [(f64::NAN, true), (0.5, false)] {
        let execution = Execution::new().await;
        let fuse = &execution.fuse;
        let work = || {
            let best = create_signal(f64::INFINITY);
            workflow! { best.set(value); <Crash fuse={fuse.clone()} /> assert_eq!(best.get(), 0.5); }
        };
        execution.crash(workflow! { {work()} }).await;
        let outcome = execution.run(workflow! { {work()} }).await;
        assert_eq!(outcome.exit_code(), if is_refused { 2 } else { 0 }, "{outcome}");
    }
}

#[tokio::test]
async fn a_value_that_can_be_recorded_again_resumes_and_a_secret_is_never_stored() {
    const TOKEN: &str = "token-0123456789";
    let dir = tempfile::tempdir().unwrap();
    let execution = Execution::of(Db::open(dir.path().join("run.db")).await.unwrap());
    let (log, fuse) = (execution.log, &execution.fuse);
    let work = || {
        mark_secret(TOKEN).unwrap();
        let token = create_signal(TOKEN.to_owned());
        let notes = create_store(Notes::default());
        workflow! {
            notes.found().push("first".into());
            notes.found().push(token.get());
            notes.found().at(1).set("second".into());
            <Crash fuse={fuse.clone()} />
            log.push(format!("{} {:?}", token.get() == TOKEN, notes.found()));
        }
    };
    execution.crash(workflow! { {work()} }).await;
    execution.run(workflow! { {work()} }).await;
    assert_eq!(log.take(), r#"true ["first", "second"]"#);
    for file in ["run.db", "run.db-wal"] {
        let bytes = std::fs::read(dir.path().join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(TOKEN), "{file}");
    }
}

#[tokio::test]
async fn undoing_a_refused_edit_finds_the_signal_that_the_edit_had_taken_out() {
    #[component]
    fn Release(log: Log, fuse: Fuse, is_edited: bool) -> Workflow {
        let _other = create_signal(0);
        if is_edited {
            return workflow! { <Crash fuse={fuse} /> };
        }
        let failed = create_signal(false);
        workflow! {
            <Say log={log} on_finished={|_| failed.set(true)}>"test"</Say>
            <Crash fuse={fuse} />
            log.push(failed);
        }
    }
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let release =
        |is_edited| workflow! { <Release log={log} fuse={fuse.clone()} is_edited={is_edited} /> };
    execution.crash(release(false)).await;
    assert!(execution.run(release(true)).await.is_refused());
    execution.run(release(false)).await;
    assert_eq!(log.take(), "test, true");
}

#[tokio::test]
async fn signals_that_one_call_makes_in_another_order_are_refused() {
    let execution = Execution::new().await;
    let fuse = &execution.fuse;
    let work = |names: [&'static str; 2]| {
        let statuses = names.map(create_signal);
        workflow! { statuses[0].set("passed"); <Crash fuse={fuse.clone()} /> }
    };
    let workflow = |names| workflow! { {work(names)} };
    execution.crash(workflow(["a", "b"])).await;
    assert!(execution.run(workflow(["b", "a"])).await.is_refused());
    assert_eq!(execution.run(workflow(["a", "b"])).await.status(), Status::Completed);
}
