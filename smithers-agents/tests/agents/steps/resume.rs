//! Agents that were running, or had just answered, when the engine died.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use smithers_agents::agent::Conversation;
use smithers_agents::*;
use smithers_core::*;
use smithers_testkit::is_running;

use super::{Trial, cause, commit_after, crash, is_spend, is_wait};

fn slow() -> ScriptedAgent {
    ScriptedAgent::new([Turn::reply("Late.").tokens(1, 1).delay(Duration::from_secs(600))])
}

fn work() -> Workflow {
    workflow! { <Claude>"Work."</Claude> }
}

#[tokio::test]
async fn a_running_agent_continues_its_conversation_or_announces_one_fresh_attempt() {
    let (trial, killed) = (Trial::new().await, slow());
    assert!(crash(trial.scripted(&killed), work(), commit_after(1, is_spend)).await);
    let script = ScriptedAgent::new([
        Turn::fail(AgentFailureKind::ConversationNotFound),
        Turn::reply("Done."),
    ]);
    trial.scripted(&script).run(work()).await.unwrap();

    let (first, [continued, fresh]) = (&killed.requests()[0], &*script.requests()) else {
        panic!()
    };
    assert!(matches!(continued.conversation, Conversation::Continue { .. }));
    assert_eq!(continued.conversation.id(), first.conversation.id());
    assert!(continued.prompt.contains("cut short") && continued.prompt.ends_with("Work."));
    assert!(fresh.prompt == "Work." && fresh.conversation.id() != first.conversation.id());
    assert_eq!(trial.notices("starts a new one"), 1);
}

#[tokio::test]
async fn the_id_is_on_disk_before_the_spawn_and_the_old_agent_is_gone_before_the_next() {
    let mut trial = Trial::new().await;
    trial.db = smithers_db::Db::open(trial.sandbox.path("smithers.db")).await.unwrap();
    let env = trial.fake_claude(
        r#"for arg; do case $arg in --session-id=* | --resume=*) echo "$arg" >>args ;; esac; done
        if test -e pid; then
            ps -o stat= -p "$(cat pid)" | grep -v Z >survivor; result done; exit;
        fi
        trap '' TERM; echo $$ >pid; sleep 600"#,
    );
    let workflow = |env: Env| workflow! { <Claude env={env}>"Work."</Claude> };
    let pid = || trial.sandbox.read("project/pid").filter(|pid| pid.ends_with('\n'));
    tokio::select! {
        () = crate::eventually("the agent starts", || pid().is_some()) => {}
        ended = trial.runner().run(workflow(env.clone())) => panic!("{ended:?}"),
    }
    trial.runner().run(workflow(env)).await.unwrap();
    let args = trial.sandbox.read("project/args").unwrap();
    let id = &args["--session-id=".len()..][..36];
    assert_eq!(args, format!("--session-id={id}\n--resume={id}\n"));
    assert!(
        trial.sandbox.read("project/survivor").unwrap().is_empty() && !is_running(&pid().unwrap())
    );
}

#[tokio::test]
#[ignore = "slow"]
async fn a_reply_that_was_seen_is_never_asked_for_again_wherever_the_kill_lands() {
    let script = || {
        ScriptedAgent::new([
            Turn::fail(AgentFailureKind::Transient),
            Turn::data(1),
            Turn::data(2),
            Turn::data(4),
        ])
    };
    let workflow = |seen: Arc<AtomicUsize>| {
        workflow! {
            let (chat, sum) = (create_conversation("chat"), 0);
            <Numbers chat={chat} seen={seen} start={sum} />
        }
    };
    #[component]
    fn Numbers(chat: NamedConversation, seen: Arc<AtomicUsize>, start: usize) -> Workflow {
        let sum = create_persisted("sum", start);
        workflow! {
            for round in 0..2 {
                <Claude<usize>
                    conversation={chat}
                    validate={async |n| {
                        seen.fetch_max(n, Ordering::Relaxed);
                        tokio::task::yield_now().await;
                        anyhow::ensure!(n > 1, "too small");
                        Ok(())
                    }}
                    on_finished={|result| sum.update(|sum| *sum += result.data)}
                >"Pick {round}."</Claude>
            }
            assert_eq!(sum.get(), 6);
        }
    }
    for events in 1.. {
        let (trial, seen) = (Trial::new().await, Arc::<AtomicUsize>::default());
        let mut left = events;
        let at = move |_: &Event| {
            left -= 1;
            left == 0
        };
        if !crash(trial.scripted(&script()), workflow(seen.clone()), at).await {
            assert!(events > 25, "{events}");
            break;
        }
        // A kill after the last commit leaves nothing to resume.
        let execution = trial.db.executions().get(trial.db.execution_id()).await;
        if execution.unwrap().is_some_and(|it| it.status == smithers_db::Status::Completed) {
            continue;
        }
        let unpaid = [4, 2, 1, 1, 0][seen.load(Ordering::Relaxed)];
        let resumed = script();
        trial.scripted(&resumed).run(workflow(seen)).await.unwrap();
        assert!(
            resumed.requests().len() <= unpaid,
            "after event {events}: {:?}",
            resumed.prompts()
        );
    }
}

#[tokio::test]
async fn a_named_conversation_lasts_across_a_restart() {
    #[component]
    fn Chat() -> Workflow {
        let chat = create_conversation("chat");
        workflow! {
            <Claude conversation={chat}>"One."</Claude>
            <Claude conversation={chat}>"Two."</Claude>
        }
    }
    let trial = Trial::new().await;
    let script = ScriptedAgent::new([
        Turn::reply("1"),
        Turn::fail(AgentFailureKind::Login),
        Turn::reply("2"),
    ]);
    trial.scripted(&script).run(workflow! { <Chat /> }).await.unwrap_err();
    trial.scripted(&script).run(workflow! { <Chat /> }).await.unwrap();
    let requests = script.requests();
    assert_eq!(
        (requests[2].conversation.id(), &*requests[2].prompt),
        (requests[0].conversation.id(), "Two.")
    );
}

#[tokio::test]
async fn scripted_answers_are_not_taken_up_by_real_agents() {
    let trial = Trial::new().await;
    let env = trial.fake_claude("touch called; result done");
    let workflow = |env: Env| workflow! { for n in 0..2 { <Claude env={env}>"Job {n}."</Claude> } };
    let script = ScriptedAgent::new([Turn::reply("Done.")]);
    trial.scripted(&script).run(workflow(env.clone())).await.unwrap_err();
    assert!(
        cause(trial.runner().run(workflow(env)).await).message.contains("another execution id")
    );
    assert_eq!(trial.sandbox.read("project/called"), None);
}

#[tokio::test]
async fn a_cancelled_wait_stays_over() {
    #[component]
    fn Nap(cancel: bool) -> Workflow {
        engine::step(Default::default(), async move |step| {
            let wait = step.wait("nap", engine::Waiting::lasting("nap", Duration::from_secs(600)));
            if !cancel {
                return wait.elapse().await;
            }
            wait.cancel();
            step.sync().await?;
            step.notice("cancelled");
            std::future::pending().await
        })
    }
    let (trial, nap) = (Trial::new().await, |cancel: bool| workflow! { <Nap cancel={cancel} /> });
    assert!(crash(trial.runner(), nap(false), is_wait).await);
    assert!(crash(trial.runner(), nap(true), |event| matches!(event, Event::Notice { .. })).await);
    assert!(!crash(trial.runner(), nap(false), is_wait).await);
}

#[tokio::test]
async fn a_fork_does_not_continue_the_originals_conversations() {
    let workflow = || {
        let chat = create_conversation("chat");
        workflow! {
            <Parallel>
                <Claude>"Slow."</Claude>
                <>
                    <Claude conversation={chat}>"One."</Claude>
                    <Claude name="two" conversation={chat}>"Two."</Claude>
                    <Stop />
                </>
            </Parallel>
        }
    };
    let script = || {
        let slow = Turn::reply("late").for_prompt("Slow.").delay(Duration::from_secs(3600));
        ScriptedAgent::new([slow, Turn::reply("ok").repeat()])
    };
    let (mut trial, original, forked) = (Trial::new().await, script(), script());
    trial.scripted(&original).run(workflow()).await.unwrap();
    let steps = trial.db.executions().steps("default").await.unwrap();
    let (two, ..) = steps.iter().find(|(_, path, _)| path.ends_with("(two)")).unwrap();
    trial.db.executions().fork("default", *two, "fork").await.unwrap();
    trial.db = trial.db.with_execution("fork");
    trial.scripted(&forked).run(workflow()).await.unwrap();

    assert!(forked.prompts().contains(&"Two.".to_owned()));
    let continues =
        |request: &agent::Request| matches!(request.conversation, Conversation::Continue { .. });
    assert!(original.requests().iter().any(continues) && !forked.requests().iter().any(continues));
    assert_eq!(trial.notices("starts afresh in this fork"), 1);
}

#[tokio::test]
async fn a_step_that_failed_after_its_reply_is_asked_again_only_if_its_prompt_was_edited() {
    let workflow = |prompt: &'static str, answer: Option<&'static str>| {
        workflow! {
            let result = <Claude validate={|_| assert!(answer.is_some())}>"{prompt}"</Claude>;
            assert_eq!(Some(&*result.output), answer);
        }
    };
    for (prompt, answer, prompts) in
        [("Old.", "old", &["Old."][..]), ("New.", "new", &["Old.", "New."])]
    {
        let trial = Trial::new().await;
        let script = ScriptedAgent::new([Turn::reply("old"), Turn::reply("new")]);
        trial.scripted(&script).run(workflow("Old.", None)).await.unwrap_err();
        trial.scripted(&script).run(workflow(prompt, Some(answer))).await.unwrap();
        assert_eq!(script.prompts(), prompts);
    }
}

#[tokio::test]
async fn a_repair_that_was_killed_gives_way_to_an_edited_prompt() {
    let workflow = |prompt: &'static str| workflow! { <Claude<u8>>"{prompt}"</Claude> };
    let trial = Trial::new().await;
    let slow = Turn::data(1).tokens(1, 1).delay(Duration::from_secs(600));
    let killed = ScriptedAgent::new([Turn::reply("no number").tokens(1, 1), slow]);
    assert!(crash(trial.scripted(&killed), workflow("Old."), commit_after(2, is_spend)).await);
    let script = ScriptedAgent::new([Turn::data(2).repeat()]);
    trial.scripted(&script).run(workflow("New.")).await.unwrap();
    assert!(script.prompts()[0].ends_with("New."), "{:?}", script.prompts());
}

#[tokio::test]
async fn a_step_stores_as_many_rows_for_a_hundred_model_calls_as_for_one() {
    let rows_after = async |calls: u32, is_named: bool| {
        let trial = Trial::new().await;
        let env = trial.fake_claude(&format!(
            r#"for n in $(seq {calls}); do
                printf '{{"type":"assistant","message":{{"id":"m%s",' $n
                echo '"usage":{{"output_tokens":5}}}}}}'
            done; exit 2"#
        ));
        let chat = is_named.then(|| create_conversation("chat"));
        let workflow = workflow! { <Claude env={env} maybe_conversation={chat}>"Work."</Claude> };
        let ended = trial.runner().run(workflow).await.unwrap_err();
        assert_eq!(ended.spend.output_tokens, u64::from(calls) * 5);

        let journal = trial.db.attach(None).await.unwrap().journal;
        let mut rows = 0;
        let mut parents = vec![smithers_db::engine::TOP];
        while !parents.is_empty() {
            let children = journal.children(&parents).await.unwrap();
            // The clock's rows depend on how long this took.
            rows += children.iter().filter(|row| &*row.label != "clock").count();
            parents = children.iter().map(|row| row.id).collect();
        }
        rows
    };
    for is_named in [false, true] {
        assert_eq!(rows_after(100, is_named).await, rows_after(1, is_named).await);
    }
}
