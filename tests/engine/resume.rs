//! What running an unfinished execution again does, and does not do.

use std::sync::atomic::{AtomicBool, Ordering};

use smithers::Outcome;
use smithers::db::TaskStatus;
use smithers::prelude::*;

use crate::execution::{Crash, Execution};
use crate::log::{Latch, Say};

#[tokio::test]
async fn a_loop_in_a_loop_goes_on_where_it_was_killed() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let workflow = || {
        workflow! {
            <Ralph max_iterations=2 allow_limit>
                let outer = use_ralph().iteration();
                <Ralph max_iterations=3 allow_limit>
                    <Say log={log}>"{outer}.{use_ralph().iteration()}"</Say>
                    if outer == 2 { <Crash fuse={fuse.clone()} /> }
                </Ralph>
            </Ralph>
        }
    };
    execution.crash(workflow()).await;
    assert_eq!(log.take(), "1.1, 1.2, 1.3, 2.1");
    let outcome = execution.run(workflow()).await;
    assert_eq!(log.take(), "2.2, 2.3");
    assert_eq!((outcome.status(), outcome.iterations, outcome.steps), (Status::Completed, 8, 9));
    let tasks = execution.db.tasks().list().await.unwrap();
    assert_eq!(tasks.iter().filter(|task| task.status == TaskStatus::Failed).count(), 1);
}

#[tokio::test]
async fn a_failed_callback_loses_its_writes_and_gets_the_kept_result_again() {
    let execution = Execution::new().await;
    let (log, broken) = (execution.log, &AtomicBool::new(true));
    let workflow = || {
        let count = create_persisted("count", 0);
        workflow! {
            <Say log={log} on_finished={|said| {
                count.update(|count| *count += said.len());
                anyhow::ensure!(!broken.swap(false, Ordering::Relaxed), "broken");
                Ok(())
            }}>"paid"</Say>
        }
    };
    assert_eq!(execution.run(workflow()).await.status(), Status::Failed);
    assert_eq!(execution.db.state().get("count").await.unwrap(), Some(0));
    assert_eq!(execution.run(workflow()).await.status(), Status::Completed);
    assert_eq!(execution.db.state().get("count").await.unwrap(), Some(4));
    assert_eq!(log.take(), "paid");
}

#[tokio::test]
async fn a_caught_failure_stays_caught_and_an_uncaught_one_is_cleared() {
    let execution = Execution::new().await;
    let log = execution.log;
    let workflow = |fixed: bool| {
        workflow! {
            let caught = <Try><Say log={log}>"tried"</Say><Fail reason="caught" /></Try>;
            <Task run={async || { log.push("flaky"); anyhow::ensure!(fixed); Ok(()) }} />
            log.push(caught.unwrap_err().message());
        }
    };
    assert_eq!(execution.run(workflow(false)).await.exit_code(), 1);
    assert_eq!(execution.run(workflow(true)).await.exit_code(), 0);
    assert_eq!(log.take(), "tried, flaky, flaky, caught");
}

#[tokio::test]
async fn an_exhausted_loop_goes_on_only_under_a_higher_limit() {
    let execution = Execution::new().await;
    let log = execution.log;
    let workflow = |limit: u32| {
        workflow! {
            <Ralph max_iterations={limit} on_max_iterations={|| log.push("limit")}>
                <Say log={log}>{use_ralph().iteration()}</Say>
            </Ralph>
        }
    };
    execution.run(workflow(2)).await;
    assert_eq!(log.take(), "1, 2, limit");
    let again = execution.run(workflow(2)).await;
    assert_eq!((again.exit_code(), log.take().as_str()), (3, ""));
    assert!(again.to_string().contains("`Runner::more_iterations`"), "{again}");
    execution.run(workflow(3)).await;
    assert_eq!(log.take(), "3, limit");
    execution.runner().more_iterations(2).run(workflow(3)).await.unwrap_err();
    assert_eq!(log.take(), "4, 5, limit");
    execution.run(workflow(3)).await;
    assert_eq!(log.take(), "");
}

#[tokio::test]
async fn a_finished_execution_is_run_again_as_a_new_pass_over_its_keys() {
    let execution = Execution::new().await;
    let log = execution.log;
    let workflow = || {
        let passes = create_persisted("passes", 0);
        workflow! { passes.update(|n| *n += 1); <Say log={log}>{passes}</Say> }
    };
    execution.run(workflow()).await;
    // A process that dies before its first commit must not make the next look finished.
    drop(execution.db.attach(None).await.unwrap());
    assert_eq!(execution.run(workflow()).await.steps, 1);
    assert_eq!(log.take(), "1, 2");
}

#[tokio::test]
async fn an_arm_that_binds_nothing_is_entered_again_whatever_its_condition_says() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let workflow = |outside: bool| {
        workflow! {
            if outside { <Crash fuse={fuse.clone()} /> <Say log={log}>"then"</Say> } else { <Say log={log}>"else"</Say> }
        }
    };
    execution.crash(workflow(true)).await;
    execution.run(workflow(false)).await;
    assert_eq!(log.take(), "then");
}

#[tokio::test]
async fn a_binding_or_a_key_that_cannot_be_had_again_refuses_and_names_the_place() {
    for (place, in_arm) in [("`if` at tests/engine/resume.rs", true), ("started item `1`", false)] {
        let execution = Execution::new().await;
        let fuse = &execution.fuse;
        let workflow = |outside: Option<u8>| {
            workflow! {
                if let Some(_n) = outside && in_arm { <Crash fuse={fuse.clone()} /> }
                for n in outside key n { <Crash fuse={fuse.clone()} /> }
            }
        };
        execution.crash(workflow(Some(1))).await;
        let refused = execution.run(workflow(None)).await;
        assert!(refused.exit_code() == 2 && refused.to_string().contains(place), "{refused}");
        assert_eq!(execution.run(workflow(Some(1))).await.status(), Status::Completed);
    }
}

#[tokio::test]
async fn keys_that_were_moved_mean_starting_from_the_top() {
    let execution = Execution::new().await;
    let (log, fuse, state) = (execution.log, &execution.fuse, execution.db.state());
    let workflow = || {
        let n = create_persisted("n", 0);
        workflow! { <Say log={log} on_finished={|_| n.set(1)}>{n}</Say> <Crash fuse={fuse.clone()} /> }
    };
    execution.crash(workflow()).await;
    state.replay_to(state.history("n").await.unwrap()[1].id).await.unwrap();
    execution.run(workflow()).await;
    assert_eq!(log.take(), "0, 0");
    assert!(execution.notices.take().contains("`replay_to`"));
}

#[tokio::test]
async fn a_once_step_that_was_cut_short_runs_again_only_when_told_to() {
    for (retry, expected) in [(true, "deploy, deploy, after"), (false, "deploy, after")] {
        let execution = Execution::new().await;
        let (log, fuse) = (execution.log, &execution.fuse);
        let workflow = || {
            workflow! {
                <Task name="deploy" once run={async || { log.push("deploy"); fuse.blow().await }} />
                <Say log={log}>"after"</Say>
            }
        };
        execution.crash(workflow()).await;
        for _ in 0..2 {
            let refused = execution.run(workflow()).await;
            assert_eq!(refused.exit_code(), 2);
            assert!(
                refused.to_string().contains(r#"`Runner::retry("Task(deploy)")` or `Runner::skip"#),
                "{refused}"
            );
        }
        let runner = if retry {
            execution.runner().retry("deploy")
        } else {
            execution.runner().skip("deploy")
        };
        runner.run(workflow()).await.unwrap();
        assert_eq!(log.take(), expected);
    }
}

#[tokio::test]
async fn an_interrupted_run_resumes_and_a_second_owner_is_refused_meanwhile() {
    let execution = Execution::new().await;
    let (log, latch, started) = (execution.log, &Latch::new(), &Latch::new());
    let workflow = || {
        workflow! {
            <Say log={log}>"first"</Say>
            <Task run={async || { started.open(); latch.opened().await }} />
        }
    };
    let runner = execution.runner();
    let interrupter = runner.interrupter();
    let (first, second) = tokio::join!(runner.run(workflow()), async {
        started.opened().await;
        let second = execution.run(workflow()).await;
        interrupter.interrupt(2);
        second
    });
    assert!(
        second.is_refused() && second.to_string().contains(&std::process::id().to_string()),
        "{second}"
    );
    assert_eq!(Outcome::from(first.unwrap_err()).exit_code(), 130);
    latch.open();
    assert_eq!(execution.run(workflow()).await.status(), Status::Completed);
    assert_eq!(log.take(), "first");
}

#[tokio::test]
async fn a_provider_resumes_for_a_library_user() {
    let execution = Execution::new().await;
    let (log, fuse, db) = (execution.log, &execution.fuse, &execution.db.with_execution("other"));
    let run = || {
        smithers::run(workflow! {
            <SmithersProvider db={db.clone()} execution_id="nightly">
                <Say log={log}>"paid"</Say>
                <Crash fuse={fuse.clone()} />
            </SmithersProvider>
        })
    };
    execution.crash(workflow! { <Task run={async || Ok(run().await.map(drop)?)} /> }).await;
    let outcome = run().await.unwrap();
    assert_eq!(
        (log.take().as_str(), outcome.execution_id.as_str(), outcome.steps),
        ("paid", "nightly", 2)
    );
}

#[tokio::test]
async fn a_fork_runs_again_what_was_still_running_and_leaves_the_original_alone() {
    let execution = Execution::new().await;
    let (log, db) = (execution.log, &execution.db);
    let workflow = || {
        let (n, latch) = (create_persisted("n", 0), Latch::new());
        workflow! {
            <Parallel>
                <Say log={log} after={latch}>"slow {n}"</Say>
                <>
                    <Say log={log} on_finished={|_| n.set(1)}>"early"</Say>
                    <Say name="here" log={log} on_finished={|_| { n.set(2); latch.open() }}>"here {n}"</Say>
                </>
            </Parallel>
        }
    };
    execution.run(workflow()).await;
    assert_eq!(log.take(), "slow 0, early, here 1, slow 0 ends");
    let steps = db.executions().steps("default").await.unwrap();
    let (here, ..) = steps.iter().find(|(_, path, _)| path == "Parallel/Say(here)").unwrap();
    db.executions().fork("default", *here, "fork").await.unwrap();
    assert_eq!(db.with_execution("fork").state().get("n").await.unwrap(), Some(1));
    execution.runner().db(db.with_execution("fork")).run(workflow()).await.unwrap();
    assert_eq!(log.take(), "slow 0, here 1, slow 0 ends");
    assert_eq!(db.executions().steps("default").await.unwrap(), steps);
}

#[tokio::test]
async fn a_failure_that_try_does_not_catch_gets_another_chance() {
    let execution = Execution::new().await;
    let log = execution.log;
    let flow = |is_mended: bool| {
        workflow! {
            let caught = <Try only={Failure::is_limit}>
                <Task run={async || if is_mended { Ok(()) } else { anyhow::bail!("broken") }} />
                <Ralph max_iterations=1><Say log={log}>"round"</Say></Ralph>
            </Try>;
            log.push(caught.is_err());
        }
    };
    assert_eq!(execution.run(flow(false)).await.to_string(), "failed: Try/Task: broken");
    assert_eq!(execution.run(flow(true)).await.status(), Status::Completed);
    assert_eq!(log.take(), "round, true");
}

#[component]
fn Announce(topic: String, text: Option<String>) -> Workflow {
    smithers::engine::container(async move |step| {
        step.standing_notice(&topic, text);
        smithers::Recorded::new(&())
    })
}

#[tokio::test]
async fn a_standing_notice_outlives_its_process_until_it_is_withdrawn() {
    let execution = Execution::new().await;
    let flow = |fuse: crate::execution::Fuse| {
        workflow! {
            <Announce topic="a" text="a is kept" />
            <Announce topic="b" text="b is kept" />
            <Crash fuse={fuse} />
            <Announce topic="b" />
        }
    };
    execution.crash(flow(execution.fuse.clone())).await;
    execution.run(flow(execution.fuse.clone())).await;
    assert_eq!(execution.notices.take(), "a is kept");
    execution.run(workflow! { <Task run={async || {}} /> }).await;
    assert_eq!(execution.notices.take(), "");
}

#[tokio::test]
async fn a_budget_tells_on_error_once_each_time_that_it_is_reached() {
    let execution = Execution::new().await;
    let log = execution.log;
    let workflow = |limit: u32| {
        let done = create_persisted("done", 0);
        let enough = StopCondition::custom("enough", move |_| done.get() >= limit);
        workflow! {
            <Orchestration stop_conditions={[enough]} on_error={|_| log.push("limit")}>
                <Ralph>
                    <Say log={log} on_finished={|_| done.update(|n| *n += 1)}>"work"</Say>
                </Ralph>
            </Orchestration>
        }
    };
    for (limit, expected) in [(1, "work, limit"), (1, ""), (2, "work, limit"), (2, "")] {
        let outcome = execution.run(workflow! { {workflow(limit)} }).await;
        assert_eq!((outcome.status(), log.take().as_str()), (Status::Exhausted, expected));
    }
}

#[tokio::test]
async fn a_budget_keeps_its_spend_when_the_run_starts_from_the_top() {
    let execution = Execution::new().await;
    let script = ScriptedAgent::new([Turn::reply("Done.").repeat()]);
    let workflow = |calls| {
        let volatile = create_transient(0);
        workflow! {
            volatile.set(1);
            <Orchestration stop_conditions={[StopCondition::AgentCalls(calls)]}>
                <Ralph><Claude>"Work."</Claude></Ralph>
            </Orchestration>
        }
    };
    for calls in [2, 2, 3] {
        let runner = Agents::new().scripted(script.clone()).runner().db(execution.db.clone());
        runner.restart(true).run(workflow! { {workflow(calls)} }).await.unwrap_err();
        assert_eq!(script.prompts().len() as u64, calls);
    }
}

#[tokio::test]
async fn more_iterations_outlast_a_crash_that_comes_before_the_loop_is_reached() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let workflow = |crashes: bool| {
        workflow! {
            <Using setup={async || if crashes { fuse.blow().await }} teardown={|| {}}>
                <Ralph max_iterations=1><Say log={log}>{use_ralph().iteration()}</Say></Ralph>
            </Using>
        }
    };
    execution.run(workflow(false)).await;
    let extended = execution.runner().more_iterations(1).run(workflow(true));
    tokio::select! {
        _ = extended => panic!("the run ended before its crash"),
        () = fuse.blown() => {}
    }
    execution.run(workflow(false)).await;
    execution.run(workflow(false)).await;
    assert_eq!(log.take(), "1, 2");
}

#[tokio::test]
async fn failures_are_listed_in_the_same_order_after_a_resume() {
    let execution = Execution::new().await;
    let fuse = &execution.fuse;
    let workflow = || {
        workflow! {
            <Parallel keep_going>
                <><Task run={|| {}} /> <Fail name="b" /></>
                <Fail name="c" />
                <><Task run={|| {}} /> <Crash fuse={fuse.clone()} /> <Fail name="a" /></>
            </Parallel>
        }
    };
    execution.crash(workflow()).await;
    let outcome = execution.run(workflow()).await;
    let paths: Vec<_> = outcome.failure().unwrap().all().iter().filter_map(Failure::path).collect();
    assert_eq!(paths, ["Parallel/Fail(a)", "Parallel/Fail(b)", "Parallel/Fail(c)"]);
}
