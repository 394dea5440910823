//! A journal that holds something which cannot be read.

use smithers::Halt;
use smithers::db::{Message, Receipt};
use smithers::engine::{Fact, StepOptions, step};
use smithers::prelude::*;
use sqlx::Connection;

use crate::execution::{Crash, Execution};
use crate::log::{Log, Say};

/// Pays for an upload unless it recalls one, and then fails.
#[component]
fn Upload<T: Recordable + Send + Sync + 'static>(id: T, log: Log) -> Workflow {
    step(StepOptions::default(), async move |step| {
        if step.recall(Fact::<T>::new("upload"))?.is_none() {
            log.push("paid");
            step.remember(Fact::new("upload"), &id)?;
        }
        Err(Halt::fail("not yet"))
    })
}

async fn damage(execution: &Execution, sql: &'static str) {
    let url = format!("sqlite://{}", execution.db.path().unwrap().display());
    let mut connection = sqlx::SqliteConnection::connect(&url).await.unwrap();
    assert!(sqlx::query(sql).execute(&mut connection).await.unwrap().rows_affected() > 0);
}

#[tokio::test]
async fn a_fact_of_another_type_refuses_the_resume_by_name_and_loses_nothing() {
    let execution = Execution::new().await;
    let log = execution.log;
    execution.run(workflow! { <Upload id={7} log={log} /> }).await;
    let refused = execution.run(workflow! { <Upload id={"seven".to_owned()} log={log} /> }).await;
    let reason = refused.to_string();
    assert!(
        refused.is_refused() && reason.contains("`Upload`, the stored fact `upload`"),
        "{reason}"
    );
    let undone = execution.run(workflow! { <Upload id={7} log={log} /> }).await;
    assert_eq!((undone.exit_code(), log.take().as_str()), (1, "paid"));
}

#[tokio::test]
async fn a_damaged_fact_is_named_and_no_try_catches_that() {
    let dir = tempfile::tempdir().unwrap();
    let execution = Execution::of(Db::open(dir.path().join("run.db")).await.unwrap());
    let (log, fuse) = (execution.log, &execution.fuse);
    let work = || {
        let count = create_signal(0);
        workflow! { <Say log={log} on_finished={|_| count.set(1)}>"paid"</Say> <Crash fuse={fuse.clone()} /> }
    };
    execution.crash(workflow! { <Try>{work()}</Try> }).await;
    damage(&execution, "UPDATE smithers_nodes SET value = '{' WHERE label LIKE 'signals %'").await;
    for _ in 0..2 {
        let refused = execution.run(workflow! { <Try>{work()}</Try> }).await;
        assert!(refused.is_refused() && refused.to_string().contains("fact `signals"), "{refused}");
    }
    assert_eq!(log.take(), "paid");
}

#[tokio::test]
async fn a_region_that_format_1_recorded_keeps_its_arm_when_only_a_step_is_mended() {
    let dir = tempfile::tempdir().unwrap();
    let execution = Execution::of(Db::open(dir.path().join("run.db")).await.unwrap());
    let log = execution.log;
    let is_missing = true;
    execution
        .run(workflow! { if is_missing { <Task run={|| anyhow::Ok("x".parse::<u8>()?)} /> } })
        .await;
    damage(&execution, "DELETE FROM smithers_nodes WHERE label LIKE 'choice %'").await;
    let is_missing = false;
    execution.run(workflow! { if is_missing { <Task run={|| log.push("mended")} /> } }).await;
    assert_eq!(log.take(), "mended");
}

#[tokio::test]
async fn a_message_that_cannot_be_read_is_refused_and_the_next_is_heard() {
    let damages = [
        "UPDATE smithers_inbox SET message = '{\"from_a_later_release\": 1}'",
        "UPDATE smithers_inbox SET message = x'ff00'",
    ];
    for sql in damages {
        let dir = tempfile::tempdir().unwrap();
        let execution = Execution::of(Db::open(dir.path().join("run.db")).await.unwrap());
        let (fuse, inbox) = (&execution.fuse, execution.db.inbox());
        let workflow = || {
            let go = create_persisted("go", false);
            workflow! { <Crash fuse={fuse.clone()} /> <Wait until={go} /> }
        };
        let go = || Message::SetState { key: "go".into(), value: true.into() };
        execution.crash(workflow()).await;
        let unreadable = inbox.send(go()).await.unwrap();
        damage(&execution, sql).await;
        inbox.send(go()).await.unwrap();
        assert_eq!(execution.run(workflow()).await.status(), Status::Completed);
        let receipt = inbox.outcome(unreadable).await.unwrap();
        assert!(matches!(&receipt, Receipt::Refused(why) if why.contains("cannot be read")));
    }
}

#[tokio::test]
async fn a_step_cannot_store_a_fact_that_a_resume_would_take_for_the_engines() {
    #[component]
    fn Remembers(fact: &'static str) -> Workflow {
        step(StepOptions::default(), async move |step| step.remember(Fact::new(fact), &true))
    }

    for (fact, is_reserved) in
        [("result", true), ("on_finished", true), ("started 0", true), ("started", false)]
    {
        let outcome = Execution::new().await.run(workflow! { <Remembers fact={fact} /> }).await;
        assert_eq!(outcome.to_string().contains("another name"), is_reserved, "{outcome}");
    }
}
