//! `<Ralph>` around agents: its props, its patterns, and how it ends.

use smithers::prelude::*;

use crate::log::{Latch, Log};
use crate::script::{asked, replying, tireless};

#[component]
fn Logged(log: Log, limit: Option<u32>, done: Signal<bool>) -> Workflow {
    workflow! {
        <Ralph
            maybe_max_iterations={limit}
            on_iteration={|i| log.push(i)}
            on_complete={|| log.push("complete")}
            on_max_iterations={|| log.push("limit")}
        >
            if !done.get() {
                <Claude on_finished={|result| {
                    log.push(&result.output);
                    done.set(result.output == "done");
                }}>"Work."</Claude>
            }
        </Ralph>
        log.push("publish");
    }
}

async fn outcome_of(agent: &ScriptedAgent, limit: Option<u32>) -> (Status, String) {
    let (log, done) = (Log::new(), create_signal(false));
    let ended =
        agent.play(workflow! { <Logged log={log} maybe_limit={limit} done={done} /> }).await;
    (ended.unwrap_or_else(Into::into).status(), log.take())
}

#[tokio::test]
async fn a_job_that_never_ends_stops_at_the_limit_and_is_not_published() {
    let agent = tireless();
    assert_eq!(
        outcome_of(&agent, Some(3)).await,
        (Status::Exhausted, "1, ok, 2, ok, 3, ok, limit".into())
    );
    assert_eq!(agent.prompts().len(), 3);
}

#[tokio::test]
async fn the_limit_is_ten_by_default_and_cannot_be_zero() {
    let agent = tireless();
    assert_eq!(outcome_of(&agent, Some(0)).await, (Status::Failed, String::new()));
    assert!(outcome_of(&agent, None).await.1.ends_with("9, ok, 10, ok, limit"));
    assert_eq!(agent.prompts().len(), 10);
}

#[tokio::test]
async fn it_completes_when_nothing_is_left_to_run_even_in_its_last_iteration() {
    for limit in [2, 10] {
        let ended = outcome_of(&replying(&["ok", "done"]), Some(limit)).await;
        assert_eq!(ended, (Status::Completed, "1, ok, 2, done, complete, publish".into()));
    }
}

#[tokio::test]
async fn an_unguarded_agent_is_asked_in_every_iteration() {
    let agent = tireless();
    let tree = workflow! { <Ralph max_iterations=2><Claude on_finished={|_| {}}>"Improve."</Claude></Ralph> };
    assert_eq!(agent.play(tree).await.unwrap_err().status(), Status::Exhausted);
    assert_eq!(asked(&agent), "Improve., Improve.");
}

#[tokio::test]
async fn signals_drive_the_iterations_and_callbacks_see_their_values() {
    let (log, agent) = (Log::new(), replying(&["2 failed", "All tests pass"]));
    let (tests_pass, attempts) = (create_signal(false), create_signal(0));
    let tree = workflow! {
        <Ralph max_iterations=5 on_iteration={|i| log.push(format!("{i} after {attempts}"))}>
            if !tests_pass.get() {
                <Claude allowed_tools={["Read", "Edit", "Bash"]} on_finished={|result| {
                    attempts.update(|n| *n += 1);
                    if result.output.contains("All tests pass") {
                        tests_pass.set(true);
                    }
                }}>
                    "Fix them.
                     Attempt {attempts}"
                </Claude>
            }
        </Ralph>
    };
    agent.play(tree).await.unwrap();
    assert_eq!(asked(&agent), "Fix them.\nAttempt 0, Fix them.\nAttempt 1");
    assert_eq!(log.take(), "1 after 0, 2 after 1");
}

#[tokio::test]
async fn phases_take_an_iteration_each_and_can_loop_back() {
    let (phase, agent) = (create_signal("research"), replying(&["a", "b", "FAIL", "c", "PASS"]));
    let tree = workflow! {
        <Ralph max_iterations=20>
            if phase.get() == "research" {
                <Phase name="Research">
                    <Claude allowed_tools={["Read", "Glob", "Grep"]} on_finished={|_| phase.set("implement")}>"research"</Claude>
                </Phase>
            }
            if phase.get() == "implement" {
                <Phase name="Implementation">
                    <Claude allowed_tools={["Edit", "Write"]} on_finished={|_| phase.set("test")}>"implement"</Claude>
                </Phase>
            }
            if phase.get() == "test" {
                <Phase name="Testing">
                    <Claude allowed_tools={["Bash"]} on_finished={|result| {
                        phase.set(if result.output.contains("PASS") { "done" } else { "implement" })
                    }}>"test"</Claude>
                </Phase>
            }
        </Ralph>
    };
    assert_eq!(agent.play(tree).await.unwrap().iterations, 5);
    assert_eq!(asked(&agent), "research, implement, test, implement, test");
}

#[tokio::test]
async fn an_inner_loop_hands_over_at_its_limit_and_restarts_its_count() {
    let (phase, agent) = (create_signal("refine"), tireless());
    let tree = workflow! {
        <Ralph max_iterations=5>
            if phase.get() == "refine" {
                <Ralph max_iterations=3 on_max_iterations={|| phase.set("review")}>
                    <Claude>"refine {use_ralph().iteration()}"</Claude>
                </Ralph>
            }
            if phase.get() == "review" && use_ralph().iteration() < 3 {
                <Claude on_finished={|_| phase.set("refine")}>"review"</Claude>
            }
        </Ralph>
    };
    agent.play(tree).await.unwrap();
    assert_eq!(asked(&agent), "refine 1, refine 2, refine 3, review, refine 1, refine 2, refine 3");
}

#[tokio::test]
async fn a_handler_that_only_records_the_limit_is_kept_and_the_run_is_still_exhausted() {
    let db = Db::in_memory().await.unwrap();
    let journal = db.clone();
    let tree = workflow! {
        <SmithersProvider db={db} execution_id="run">
            <Orchestration
                global_timeout={Duration::from_secs(3600)}
                stop_conditions={[StopCondition::TotalTokens(50_000)]}
            >
                <Ralph max_iterations=2 on_max_iterations={async || {
                    use_db().state().set("status", "incomplete").await?;
                    let report = NewReport::new("warning", "At the limit").content("Unfinished");
                    use_db().vcs().add_report(report.severity(Severity::Warning)).await?;
                    Ok(())
                }}>
                    <Claude>"Work."</Claude>
                </Ralph>
            </Orchestration>
        </SmithersProvider>
    };
    let agent = tireless();
    assert_eq!(agent.play(tree).await.unwrap_err().status(), Status::Exhausted);
    assert_eq!(asked(&agent), "Work., Work.");
    let db = journal.with_execution("run");
    assert_eq!(db.state().get("status").await.unwrap(), Some("incomplete".to_owned()));
    let reports = db.vcs().reports().await.unwrap();
    let reports: Vec<_> = reports.iter().map(|r| (&*r.title, r.severity)).collect();
    assert_eq!(reports, [("At the limit", Severity::Warning)]);
}

#[tokio::test]
async fn a_registered_task_holds_its_iteration_open() {
    #[component]
    fn Fetch(log: Log, go: Latch) -> Workflow {
        let ralph = use_ralph();
        on_mount(move || {
            let task = ralph.register_task();
            tokio::spawn(async move {
                go.opened().await;
                log.push(format!("fetched {}", ralph.iteration()));
                assert!(ralph.complete_task(task));
            });
        });
        workflow! {}
    }

    #[component]
    fn Round(log: Log) -> Workflow {
        let go = Latch::new();
        workflow! {
            <Parallel>
                <Fetch log={log} go={go} />
                <Claude on_finished={|_| { log.push("agent"); go.open(); }}>"Work."</Claude>
            </Parallel>
        }
    }

    let log = Log::new();
    let tree = workflow! { <Ralph max_iterations=2 allow_limit on_iteration={|i| log.push(i)}><Round log={log} /></Ralph> };
    tireless().play(tree).await.unwrap();
    assert_eq!(log.take(), "1, agent, fetched 1, 2, agent, fetched 2");
}

#[tokio::test]
async fn a_claim_of_success_does_not_outweigh_the_check() {
    let (passes, agent) = (create_signal(false), replying(&["All tests pass"; 2]));
    let tree = workflow! {
        <Ralph max_iterations=2 until={passes}>
            <Claude>"Fix."</Claude>
            <Command run="exit 1" allow_failure on_finished={|check| passes.set(check.success())} />
        </Ralph>
    };
    assert_eq!(agent.play(tree).await.unwrap_err().status(), Status::Exhausted);
    assert_eq!(asked(&agent), "Fix., Fix.");
}

#[tokio::test]
async fn an_empty_phase_settles_and_a_callback_that_panics_is_a_recorded_failure() {
    let (db, agent) = (Db::in_memory().await.unwrap(), tireless());
    let journal = db.clone();
    let tree = workflow! {
        <SmithersProvider db={db}>
            <Ralph><Phase name="Empty"></Phase></Ralph>
            <Claude on_finished={|result| assert_eq!(result.output, "other", "surprise")}>"first"</Claude>
            <Claude>"second"</Claude>
        </SmithersProvider>
    };
    assert!(agent.play(tree).await.unwrap_err().to_string().contains("surprise"));
    assert_eq!(asked(&agent), "first");
    let executions = journal.executions().list(smithers::db::Page::ALL).await.unwrap();
    assert_eq!(executions[0].status, Status::Failed);
}
