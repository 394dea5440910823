//! Workflows that are steered by signals and stores, and their state in the database.

use serde::{Deserialize, Serialize};
use serde_json::json;
use smithers::prelude::*;

use crate::log::Log;
use crate::script::{asked, replying, tireless};
use crate::signals::failure_of;

#[tokio::test]
async fn a_prompt_reads_what_the_step_before_wrote() {
    let (count, phase, agent) = (create_signal(0), create_signal("start"), tireless());
    let tree = workflow! {
        <Ralph>
            if phase.get() == "start" {
                <Claude on_finished={|_| { count.update(|n| *n += 1); phase.set("process"); }}>"start"</Claude>
            }
            if phase.get() == "process" {
                <Claude on_finished={|_| phase.set("done")}>"process {count}"</Claude>
            }
        </Ralph>
    };
    assert_eq!(agent.play(tree).await.unwrap().iterations, 2);
    assert_eq!(asked(&agent), "start, process 1");
}

#[test]
fn a_signal_is_read_set_and_updated_outside_any_run() {
    let (value, set_value) = create_signal("initial".to_owned()).split();
    assert_eq!(value.get(), "initial");
    set_value.set("new".into());
    set_value.update(|value| value.push_str(" and updated"));
    assert_eq!(value.get(), "new and updated");
}

#[tokio::test]
async fn regions_react_with_no_loop_around_them() {
    let (status, agent) = (create_signal("pending"), tireless());
    let tree = workflow! {
        <>
            if status.get() == "done" { <Stop reason="Complete" /> }
            if status.get() == "pending" { <Claude on_finished={|_| status.set("done")}>"work"</Claude> }
        </>
        <Claude>"never"</Claude>
    };
    assert_eq!(agent.play(tree).await.unwrap().to_string(), "stopped: Complete");
    assert_eq!(asked(&agent), "work");
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, Store)]
struct Research {
    phase: String,
    findings: Vec<String>,
    metadata: Metadata,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, Store)]
struct Metadata {
    iterations: u32,
}

#[tokio::test]
async fn a_store_steers_the_loop_and_a_prompt_shows_a_field_as_json() {
    let state = create_store(Research { phase: "research".into(), ..Research::default() });
    let agent = replying(&["a leak", "ok"]);
    let tree = workflow! {
        <Ralph>
            if state.phase().get() == "research" {
                <Claude on_finished={|result| {
                    state.findings().push(result.output);
                    state.phase().set("analyze".into());
                }}>"research"</Claude>
            }
            if state.phase().get() == "analyze" {
                <Claude on_finished={|_| batch(|| {
                    state.metadata().iterations().update(|n| *n += 1);
                    state.phase().set("done".into());
                })}>"analyze {state.findings():json}"</Claude>
            }
        </Ralph>
    };
    agent.play(tree).await.unwrap();
    assert_eq!(asked(&agent), "research, analyze [\n  \"a leak\"\n]");
    assert_eq!(state.metadata().iterations().get(), 1);
}

/// Mirrors an in-memory signal to the database by hand.
#[component]
async fn Mirrored(db: Db, id: &str) -> anyhow::Result<Workflow> {
    let state = db.with_execution(id).state();
    let phase = create_signal(state.get("phase").await?.unwrap_or("start".to_owned()));
    let update_phase = move |next: &'static str| {
        let state = state.clone();
        async move {
            phase.set(next.into());
            Ok(state.set("phase", next).await?)
        }
    };
    Ok(workflow! {
        <SmithersProvider db={db} execution_id={id}>
            <Ralph>
                if phase.get() == "start" { <Claude on_finished={|_| update_phase("process")}>"start"</Claude> }
                if phase.get() == "process" { <Claude on_finished={|_| update_phase("done")}>"process"</Claude> }
            </Ralph>
        </SmithersProvider>
    })
}

async fn mirrored(db: &Db, id: &'static str, replies: &[&str]) -> (bool, String) {
    let (db, agent) = (db.clone(), replying(replies));
    let ended = agent.play(workflow! { <Mirrored db={db} id={id} /> }).await;
    (ended.is_ok(), asked(&agent))
}

#[tokio::test]
async fn a_mirrored_signal_goes_on_from_its_key_and_each_execution_has_its_own() {
    let db = Db::in_memory().await.unwrap();
    assert_eq!(mirrored(&db, "one", &["ok"]).await, (false, "start, process".into()));
    assert_eq!(mirrored(&db, "two", &["ok", "ok"]).await, (true, "start, process".into()));
    // A script goes on after the turns that the execution has used.
    assert_eq!(mirrored(&db, "one", &["used", "ok"]).await, (true, "process".into()));
    assert_eq!(mirrored(&db, "one", &[]).await, (true, String::new()));
}

#[tokio::test]
async fn a_store_starts_from_all_keys_and_saves_several_at_once() {
    #[component]
    async fn Resumable() -> anyhow::Result<Workflow> {
        let saved = use_db().state().get_all().await?;
        let phase = saved.get("phase").and_then(|phase| phase.as_str()).unwrap_or("start").into();
        let state = create_store(Research { phase, ..Research::default() });
        Ok(workflow! {
            <Ralph>
                if state.phase().get() == "start" {
                    <Claude on_finished={async |result| {
                        state.phase().set("process".into());
                        use_db().state().set_many([("phase", "process"), ("data", &result.output)]).await?;
                        Ok(())
                    }}>"start"</Claude>
                }
            </Ralph>
        })
    }

    let (db, agent) = (Db::in_memory().await.unwrap(), replying(&["found"]));
    for db in [db.clone(), db.clone()] {
        agent
            .play(workflow! { <SmithersProvider db={db}><Resumable /></SmithersProvider> })
            .await
            .unwrap();
    }
    assert_eq!(asked(&agent), "start");
    assert_eq!(
        json!(db.state().get_all().await.unwrap()),
        json!({"phase": "process", "data": "found"})
    );
}

#[tokio::test]
async fn a_persisted_signal_follows_its_key_through_snapshots_and_replays() {
    let (log, phase) = (Log::new(), create_persisted("phase", "start".to_owned()));
    create_effect(move || log.push(phase));
    smithers::run(workflow! {
        phase.set("plan".into());
        use_db().state().set_with_trigger("phase", "review", "agent_completed").await?;
        let snapshot = use_db().state().snapshot().await?;
        {
            let state = use_db().state();
            let history = state.history("phase").await?;
            log.push(format!("{} {:?}", history.len(), history[0].trigger));
            state.replay_to(history[1].id).await?;
        };
        use_db().state().restore(&snapshot, "manual_restore").await?;
        log.push(use_db().state().set("phase", 5).await.is_err());
    })
    .await
    .unwrap();
    assert_eq!(log.take(), r#"start, plan, review, 3 Some("agent_completed"), plan, review, true"#);
}

#[tokio::test]
async fn memos_steer_and_an_effect_mirrors_to_the_database() {
    #[component]
    fn Derived(log: Log) -> Workflow {
        let (phase, attempts) = (create_signal("start"), create_signal(0));
        let is_complete = create_memo(move || phase.get() == "done");
        create_effect(async move || {
            log.push(phase);
            Ok(use_db().state().set("phase", phase.get()).await?)
        });
        workflow! {
            <Ralph>
                if !is_complete.get() {
                    <Claude on_finished={|_| { attempts.update(|n| *n += 1); phase.set("done"); }}>
                        "attempt {attempts.get() + 1}"
                    </Claude>
                }
            </Ralph>
            log.push(use_db().state().history("phase").await?.len());
        }
    }

    let (log, agent) = (Log::new(), tireless());
    agent.play(workflow! { <Derived log={log} /> }).await.unwrap();
    assert_eq!((asked(&agent), log.take()), ("attempt 1".into(), "start, done, 2".into()));
}

#[component]
fn Counter(log: Log) -> Workflow {
    let count = create_persisted("count", 0);
    workflow! {
        <Task run={async || {}} />
        count.update(|n| *n += 1);
        log.push(count);
    }
}

#[tokio::test]
async fn inner_keys_carry_names_and_item_keys_and_each_mount_starts_afresh() {
    let log = Log::new();
    smithers::run(workflow! {
        <Ralph max_iterations=2 allow_limit><Counter log={log} /></Ralph>
        for _ in ["a"] { <Counter log={log} name="own" /> }
        log.push(use_db().state().get_all().await?.into_keys().collect::<Vec<_>>().join(" "));
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "1, 1, 1, Counter/count [a]/Counter(own)/count");
}

#[tokio::test]
async fn two_live_mounts_with_one_key_are_asked_for_names() {
    let log = Log::new();
    let twins =
        move || workflow! { <Parallel><Counter log={log} /><Counter log={log} /></Parallel> };
    assert!(failure_of(twins()).await.contains("distinct `name`s"));
    assert!(failure_of(workflow! { <Ralph>{twins()}</Ralph> }).await.contains("distinct `name`s"));
}

#[tokio::test]
async fn no_child_of_a_parallel_is_the_outermost_component() {
    let (log, db) = (Log::new(), Db::in_memory().await.unwrap());
    for _pass in 0..2 {
        let run = smithers::Runner::new().db(db.clone()).run(workflow! {
            <Parallel><Counter log={log} name="a" /><Counter log={log} name="b" /></Parallel>
        });
        run.await.unwrap();
        assert_eq!(log.take(), "1, 1");
    }
    let keys: Vec<_> = db.state().get_all().await.unwrap().into_keys().collect();
    assert_eq!(keys, ["Counter(a)/count", "Counter(b)/count"]);
}

#[tokio::test]
async fn a_misplaced_provider_is_refused_before_its_children_run() {
    #[component]
    fn Provided(log: Log, db: Db) -> Workflow {
        workflow! { <SmithersProvider db={db}>log.push("ran");</SmithersProvider> }
    }

    let (log, db) = (Log::new(), Db::in_memory().await.unwrap());
    let [a, b, c, d] = [(); 4].map(|()| db.clone());
    let early = create_persisted("early", 0);
    for (tree, problem) in [
        (workflow! { <Task run={async || {}} /> <Provided log={log} db={a} /> }, "came before it"),
        (workflow! { early.set(1); <Provided log={log} db={b} /> }, "came before it"),
        (
            workflow! { <Orchestration><Provided log={log} db={c} /></Orchestration> },
            "swap the two",
        ),
        (
            workflow! { <SmithersProvider db={d}><Provided log={log} db={d} /></SmithersProvider> },
            "already has its journal",
        ),
    ] {
        let failure = failure_of(tree).await;
        assert!(failure.contains(problem), "{failure}");
    }
    assert_eq!(log.take(), "");
}
