//! `db.tasks()` in a running workflow. The database crate tests it alone.

use smithers::prelude::*;

use crate::log::Log;
use crate::script::{asked, tireless};

/// Each task's type, name, iteration and status.
async fn listed(db: &Db) -> anyhow::Result<String> {
    let tasks = db.tasks().list().await?.into_iter().map(|task| {
        let name = task.component_name.unwrap_or("-".into());
        format!("{} {name} {} {:?}", task.component_type, task.iteration, task.status)
    });
    Ok(tasks.collect::<Vec<_>>().join("; "))
}

#[tokio::test]
async fn an_agent_is_a_task_under_its_name_or_its_model() {
    let log = Log::new();
    let tree = workflow! {
        <Claude name="analyzer" model="opus">"a"</Claude>
        <Try><Ralph><Claude model="sonnet">"b"</Claude></Ralph></Try>
        log.push(listed(&use_db()).await?);
    };
    let turns = [Turn::reply("ok"), Turn::reply("ok"), Turn::fail(AgentFailureKind::Other)];
    ScriptedAgent::new(turns).play(tree).await.unwrap();
    assert_eq!(
        log.take(),
        "claude analyzer 0 Completed; claude sonnet 1 Completed; claude sonnet 2 Failed"
    );
}

#[tokio::test]
async fn counts_are_by_iteration() {
    async fn counts() -> anyhow::Result<String> {
        let tasks = use_db().tasks();
        let iteration = tasks.get_current_iteration().await?;
        let (running, total) =
            (tasks.get_running_count(iteration).await?, tasks.get_total_count(iteration).await?);
        Ok(format!("{iteration}: {running} of {total}"))
    }

    let log = Log::new();
    let tree = workflow! {
        <Ralph max_iterations=2 allow_limit>
            <Claude>"Work."</Claude>
            <Task run={counts} on_finished={|counts| log.push(counts)} />
            log.push(counts().await?);
        </Ralph>
        log.push(counts().await?);
    };
    tireless().play(tree).await.unwrap();
    assert_eq!(log.take(), "1: 1 of 2, 1: 0 of 2, 2: 1 of 2, 2: 0 of 2, 0: 0 of 0");
}

#[tokio::test]
async fn a_started_task_holds_its_component_and_failing_it_stops_nothing() {
    #[component]
    async fn Review(log: Log) -> anyhow::Result<Workflow> {
        let tasks = use_db().tasks();
        let id = tasks.start("review", None).await?;
        tokio::spawn(async move {
            tokio::task::yield_now().await;
            log.push("failing");
            tasks.fail(id).await.unwrap();
        });
        Ok(workflow! {})
    }

    let (log, agent) = (Log::new(), tireless());
    let tree = workflow! {
        <Review log={log} />
        log.push(listed(&use_db()).await?);
        <Claude>"after"</Claude>
    };
    agent.play(tree).await.unwrap();
    assert_eq!((log.take(), asked(&agent)), ("failing, review - 0 Failed".into(), "after".into()));
}

#[tokio::test]
async fn with_task_gives_the_result_and_marks_how_it_ended() {
    let log = Log::new();
    smithers::run(workflow! {
        for text in ["7", "x"] {
            log.push(use_db().tasks().with_task("parse", text, async || anyhow::Ok(text.parse::<u8>()?)).await.unwrap_or(0));
        }
        log.push(listed(&use_db()).await?);
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "7, 0, parse 7 0 Completed; parse x 0 Failed");
}

#[tokio::test]
async fn a_registered_task_ends_once() {
    let log = Log::new();
    smithers::run(workflow! {
        {
            let ralph = use_ralph();
            let task = ralph.register_task();
            log.push(format!("{} {} {}", ralph.iteration(), ralph.fail_task(task), ralph.complete_task(task)));
            log.push(use_db().tasks().complete(task).await.is_err());
        };
        log.push(listed(&use_db()).await?);
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "0 true false, true, custom - 0 Failed");
}
