//! Waiting for people, time and signals, and services that must be torn down.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smithers::db::{Message, Receipt};
use smithers::engine::Waiting;
use smithers::prelude::*;
use smithers::{Event, Runner};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::execution::{Crash, Execution};
use crate::log::Say;

/// A runner, and each wait that it begins.
fn watched(execution: &Execution) -> (Runner, UnboundedReceiver<(i64, Waiting)>) {
    let (sender, waits) = unbounded_channel();
    let runner = execution.runner().observe(move |event| {
        if let Event::WaitStarted { request, waiting, .. } = event {
            _ = sender.send((*request, waiting.clone()));
        }
    });
    (runner, waits)
}

async fn send(db: &Db, message: Message) -> Receipt {
    let id = db.inbox().send(message).await.unwrap();
    loop {
        match db.inbox().outcome(id).await.unwrap() {
            Receipt::Pending => tokio::time::sleep(Duration::from_millis(10)).await,
            receipt => return receipt,
        }
    }
}

fn answer(request: i64, value: Value) -> Message {
    Message::Answer { request, value }
}

#[tokio::test]
async fn each_answer_is_checked_and_used_once_by_its_own_request() {
    #[derive(Serialize, Deserialize, schemars::JsonSchema)]
    struct Version {
        major: u8,
    }
    let execution = Execution::new().await;
    let (log, db, (runner, mut waits)) = (execution.log, &execution.db, watched(&execution));
    let run = runner.run(workflow! {
        <Parallel>
            <><Approval>"Ship it?"</Approval> <Say log={log}>"shipped"</Say></>
            <Human<Version> on_finished={|version| log.push(version.major)}>"Which version?"</Human>
            <Say log={log}>"not held up"</Say>
        </Parallel>
    });
    let (outcome, ()) = tokio::join!(run, async {
        let (approval, version) = (waits.recv().await.unwrap().0, waits.recv().await.unwrap().0);
        assert!(matches!(
            send(db, answer(version, json!({ "major": "x" }))).await,
            Receipt::Refused(_)
        ));
        assert_eq!(send(db, answer(version, json!({ "major": 2 }))).await, Receipt::Handled);
        assert!(matches!(
            send(db, answer(version, json!({ "major": 3 }))).await,
            Receipt::Refused(_)
        ));
        send(db, answer(approval, json!({ "approved": true }))).await;
    });
    outcome.unwrap();
    assert_eq!(log.take(), "not held up, 2, shipped");
}

#[tokio::test]
async fn a_denial_fails_with_its_note_and_a_resume_asks_again() {
    let execution = Execution::new().await;
    for approved in [false, true] {
        let (runner, mut waits) = watched(&execution);
        let (outcome, _) =
            tokio::join!(runner.run(workflow! { <Approval>"Ship it?"</Approval> }), async {
                let request = waits.recv().await.unwrap().0;
                send(&execution.db, answer(request, json!({ "approved": approved, "note": "why" })))
                    .await
            });
        let denial = outcome.err().and_then(|failed| failed.failure()?.cause::<Decision>());
        assert_eq!(denial, (!approved).then(|| Decision { approved, note: Some("why".into()) }));
    }
}

#[tokio::test]
async fn no_answer_in_time_is_a_denial() {
    let failed = smithers::run(
        workflow! { <Approval timeout={Duration::from_millis(1)}>"Ship it?"</Approval> },
    );
    assert_eq!(
        failed.await.unwrap_err().to_string(),
        "failed: Approval: denied: nobody answered in time"
    );
}

#[tokio::test]
async fn a_deadline_goes_by_the_clock_that_the_runner_is_given() {
    const HOUR: i64 = 3_600_000;
    let execution = Execution::new().await;
    let workflow = || workflow! { <Sleep duration={Duration::from_secs(3600)} /> };
    for now in [0, HOUR - 1] {
        let (runner, mut waits) = watched(&execution);
        tokio::select! {
            _ = runner.clock(move || now).run(workflow()) => panic!("the run did not wait"),
            wait = waits.recv() => assert_eq!(wait.unwrap().1.until, Some(HOUR)),
        }
    }
    let (runner, _waits) = watched(&execution);
    assert_eq!(runner.clock(|| HOUR).run(workflow()).await.unwrap().steps, 1);
}

#[tokio::test]
async fn waits_keep_their_requests_and_deadlines_and_take_answers_sent_between_processes() {
    let execution = Execution::new().await;
    let workflow = || {
        workflow! {
            <Parallel>
                <Sleep duration={Duration::from_secs(3600)} />
                <><Approval>"Stop?"</Approval> <Stop /></>
            </Parallel>
        }
    };
    let mut seen = Vec::new();
    for _ in 0..2 {
        let (runner, mut waits) = watched(&execution);
        tokio::select! {
            _ = runner.run(workflow()) => panic!("the run did not wait"),
            both = async { [waits.recv().await.unwrap(), waits.recv().await.unwrap()] } => seen.push(both),
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    assert_eq!(seen[0], seen[1]);
    execution.db.inbox().send(answer(seen[0][1].0, json!({ "approved": true }))).await.unwrap();
    assert_eq!(execution.run(workflow()).await.status(), Status::Stopped);
}

#[tokio::test]
async fn an_operator_can_set_a_signal_that_is_waited_for_and_cancel() {
    let execution = Execution::new().await;
    let (db, go, (runner, mut waits)) =
        (&execution.db, create_persisted("go", false), watched(&execution));
    let run = runner.run(workflow! {
        <Parallel>
            <Sleep duration={Duration::MAX} />
            <><Wait until={go} /> <Sleep duration={Duration::MAX} /></>
        </Parallel>
    });
    let (cancelled, _) = tokio::join!(run, async {
        let set = |value| Message::SetState { key: "go".into(), value };
        waits.recv().await;
        assert!(
            matches!(send(db, set(json!("yes"))).await, Receipt::Refused(why) if why.contains("bool"))
        );
        send(db, set(json!(true))).await;
        waits.recv().await;
        send(db, Message::Cancel).await
    });
    assert_eq!(cancelled.unwrap_err().exit_code(), 4);
}

#[tokio::test]
async fn a_wait_that_nothing_can_end_fails_instead_of_hanging() {
    let never = create_signal(false);
    let failed = smithers::run(workflow! { <Wait until={|| false} /> }).await.unwrap_err();
    assert!(failed.to_string().contains("reads no signal"), "{failed}");
    let failed = smithers::run(workflow! {
        <Parallel>
            <Wait until={never} />
            <><Task run={|| {}} /> <Fail reason="broken" /> never.set(true);</>
        </Parallel>
    });
    let failed = failed.await.unwrap_err();
    let [cause, wait] = failed.failure().unwrap().all() else { panic!("{failed}") };
    assert!(cause.message() == "broken" && wait.message().starts_with("gave up"), "{failed}");
}

#[tokio::test]
async fn setup_runs_in_each_process_and_teardown_on_every_way_out() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let workflow = |way: &'static str| {
        workflow! {
            <Ralph allow_limit max_iterations=1>
                <Using setup={|| log.push("up")} teardown={async || log.push("down")}>
                    <Say log={log}>"work"</Say>
                    <Crash fuse={fuse.clone()} />
                    match way { "fail" => <Fail />, "break" => <Break />, "stop" => <Stop />, _ => {} }
                </Using>
            </Ralph>
        }
    };
    execution.crash(workflow("")).await;
    execution.run(workflow("")).await;
    assert_eq!(log.take(), "up, work, up, down");
    for way in ["break", "stop", "fail"] {
        execution.run(workflow(way)).await;
        assert_eq!(log.take(), "up, work, down", "{way}");
    }
}
