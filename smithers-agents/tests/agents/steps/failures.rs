//! Retries, usage limits and fallback.

use std::time::Duration;

use serde_json::json;
use smithers_agents::AgentFailureKind::*;
use smithers_agents::agent::Entry;
use smithers_agents::*;
use smithers_core::*;

use super::{Trial, cause, crash, is_wait};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
#[ignore = "slow"]
async fn only_failures_that_usually_pass_are_retried_and_boundedly() {
    let once =
        [Login, Billing, PromptTooLong, NotInstalled, MaxTurns, Timeout, Settings, Other, Stopped];
    let cases = once.map(|kind| (kind, 1)).into_iter();
    for (kind, calls) in
        cases.chain([(Refused, 2), (Idle, 4), (InvalidAnswer, 3), (ConversationNotFound, 1)])
    {
        let script = ScriptedAgent::new([Turn::fail(kind).repeat()]);
        let failure = cause(script.play(workflow! { <Claude>"Work."</Claude> }).await);
        assert_eq!((failure.kind, script.requests().len()), (kind, calls));
    }
}

#[tokio::test]
async fn a_success_that_is_an_error_fails_with_its_cause_whatever_the_exit_code() {
    for (recording, kind, words, calls) in
        [("no-key", Login, "Not logged in", 1), ("529-no-retries", Transient, "529", 2)]
    {
        for code in [0, 1] {
            let trial = Trial::new().await;
            let file =
                format!("{}/tests/recordings/claude-{recording}.jsonl", env!("CARGO_MANIFEST_DIR"));
            let env = trial.fake_claude(&format!("echo >>calls; cat '{file}'; exit {code}"));
            let workflow =
                workflow! { <Claude env={env} allowed_tools={[]} retries=1>"Work."</Claude> };
            let failure =
                cause(trial.with(Agents::new().backoff(Duration::ZERO)).run(workflow).await);
            assert!(failure.kind == kind && failure.message.contains(words), "{failure:?}");
            assert_eq!(trial.sandbox.read("project/calls").unwrap().len(), calls);
        }
    }
}

#[tokio::test]
async fn a_silent_agent_times_out_and_its_transcript_is_kept() {
    let trial = Trial::new().await;
    let env = trial.fake_claude("say hi; sleep 600");
    let workflow = workflow! {
        let result = <Try>
            <Claude env={env} idle_timeout={Duration::from_secs(2)} retries=0>"Work."</Claude>
        </Try>;
        assert_eq!(result.as_ref().unwrap_err().cause::<AgentFailure>().unwrap().kind, Idle);
    };
    trial.runner().run(workflow).await.unwrap();
    assert_eq!(trial.transcript(0).await[1], Entry::Text { text: "hi".into() });
}

#[tokio::test]
async fn retries_and_their_deadline_carry_over_a_crash_and_a_failed_run_earns_new_ones() {
    let trial = Trial::new().await;
    let script = ScriptedAgent::new([Turn::fail(Transient).times(3), Turn::reply("Done.")]);
    let runner =
        || trial.with(Agents::new().scripted(script.clone()).backoff(Duration::from_secs(2)));
    let workflow = || workflow! { <Claude retries=1>"Work."</Claude> };
    assert!(crash(runner(), workflow(), is_wait).await);
    assert_eq!(cause(runner().run(workflow()).await).kind, Transient);
    let waits = trial.waits();
    assert!(waits.iter().all(|wait| *wait == waits[0]) && smithers_db::engine::now() >= waits[0].1);
    assert_eq!(script.requests().len(), 2);
    trial.scripted(&script).run(workflow()).await.unwrap();
    assert_eq!(script.prompts(), ["Work."; 4]);
}

#[tokio::test]
async fn a_usage_limit_spends_no_retry_iteration_or_time() {
    let trial = Trial::new().await;
    let script =
        ScriptedAgent::new([Turn::usage_limit(Duration::from_secs(3)), Turn::reply("Done.")]);
    let workflow = workflow! {
        <Ralph max_iterations=1>
            <Claude retries=0 on_error={|failure| Err(failure.into())}>"Work."</Claude>
            <Break />
        </Ralph>
    };
    let runner = trial.scripted(&script).limit(StopCondition::Time(Duration::from_secs(2)));
    assert_eq!(runner.run(workflow).await.unwrap().iterations, 1);
    let waits = trial.waits();
    assert!(waits.len() == 1 && waits[0].0 == "usage limit of claude");
    assert!(smithers_db::engine::now() >= waits[0].1);
}

#[tokio::test]
async fn each_resume_tries_once_whether_a_usage_limit_still_holds() {
    let trial = Trial::new().await;
    let script = ScriptedAgent::new([Turn::usage_limit(HOUR).times(2), Turn::reply("Done.")]);
    let workflow = || workflow! { <Claude retries=0>"Work."</Claude> };
    for tries in [1, 2] {
        assert!(crash(trial.scripted(&script), workflow(), is_wait).await);
        assert_eq!((script.requests().len(), trial.waits().len()), (tries, tries));
    }
    trial.scripted(&script).run(workflow()).await.unwrap();
    assert_eq!(trial.waits().len(), 2);
}

#[tokio::test]
async fn a_limit_on_one_model_leaves_the_others_usable() {
    for (limit, asked) in [("seven_day_opus", "opus\nsonnet\nsonnet\n"), ("seven_day", "opus\n")] {
        let trial = Trial::new().await;
        let resets_at = smithers_db::engine::now() / 1000 + 5 * 24 * 3600;
        let info = json!({"status": "rejected", "resetsAt": resets_at, "rateLimitType": limit});
        let refusal = [
            json!({"type": "rate_limit_event", "rate_limit_info": info}),
            json!({
                "type": "assistant", "message": {"content": []}, "error": "rate_limit",
                "is_api_error_message": true, "api_error": "usage_limit_reached",
            }),
            json!({"type": "result", "subtype": "success", "is_error": true, "result": "No."}),
        ];
        let refusal = refusal.map(|line| format!("echo '{line}'")).join("; ");
        let env = trial.fake_claude(&format!(
            r#"case "$*" in
               *--model=opus*) echo opus >>asked; {refusal}; exit 1 ;;
               *--model=sonnet*) echo sonnet >>asked; result done ;;
               esac"#
        ));
        let agent = claude().model("opus").or(claude().model("sonnet")).env(env);
        let workflow = workflow! {
            <Ask agent={agent}>"One."</Ask>
            <Ask agent={agent}>"Two."</Ask>
        };
        let has_waited = crash(trial.runner(), workflow, is_wait).await;
        assert_eq!(has_waited, limit == "seven_day");
        assert_eq!(trial.sandbox.read("project/asked").unwrap(), asked);
        assert_eq!(trial.notices("claude (sonnet) takes over"), if has_waited { 0 } else { 2 });
    }
}

#[tokio::test]
async fn a_usage_limit_pauses_its_whole_account_and_holds_no_slot() {
    let trial = Trial::new().await;
    let script = ScriptedAgent::new([Turn::usage_limit(HOUR), Turn::reply("Done.").repeat()]);
    let workflow = workflow! {
        <Parallel>
            <Claude>"One."</Claude>
            <Claude>"Two."</Claude>
            <Codex>"Three."</Codex>
        </Parallel>
    };
    let mut seen = 0;
    let all_settled = move |event: &Event| {
        seen +=
            usize::from(is_wait(event) || matches!(event, Event::StepEnded { error: None, .. }));
        seen == 3
    };
    assert!(
        crash(
            trial.with(Agents::new().scripted(script.clone()).max_agents(1)),
            workflow,
            all_settled
        )
        .await
    );
    assert_eq!((script.prompts(), trial.waits().len()), (vec!["One.".into(), "Three.".into()], 2));
}

#[tokio::test]
async fn a_wait_is_dropped_when_the_restart_has_another_agent_to_turn_to() {
    let trial = Trial::new().await;
    let script = ScriptedAgent::new([Turn::usage_limit(HOUR).times(2), Turn::reply("Done.")]);
    let workflow = |agent: ConfiguredAgent| workflow! { <Ask agent={agent}>"Work."</Ask> };
    assert!(crash(trial.scripted(&script), workflow(claude()), is_wait).await);
    trial.scripted(&script).run(workflow(claude().or(codex()))).await.unwrap();
    assert_eq!((trial.waits().len(), trial.notices("codex takes over")), (1, 1));
}

#[tokio::test]
async fn the_next_alternative_takes_over_at_once() {
    for first in [Turn::usage_limit(HOUR), Turn::fail(Login), Turn::fail(Transient)] {
        let trial = Trial::new().await;
        let script = ScriptedAgent::new([first.cost(0.25), Turn::reply("Done.").cost(0.5)]);
        let workflow = workflow! {
            let result = <Ask agent={claude().retries(0).model("a").or(codex())} read_only>
                "Work."
            </Ask>;
            assert_eq!((&*result.agent, result.cost_usd()), ("codex", Some(0.75)));
        };
        trial.scripted(&script).run(workflow).await.unwrap();
        let second = &script.requests()[1];
        assert!(
            second.prompt == "Work."
                && second.settings.read_only
                && second.settings.model.is_none()
        );
        assert_eq!(trial.waits(), []);
    }
    let script =
        ScriptedAgent::new([Turn::fail(Login).message("one"), Turn::fail(Billing).message("two")]);
    let failure =
        cause(script.play(workflow! { <Ask agent={claude().or(codex())}>"Work."</Ask> }).await);
    assert!(failure.message.contains("one") && failure.message.contains("two"));
}

#[tokio::test]
async fn a_prop_that_a_fallback_cannot_honour_is_refused_before_any_call() {
    let script = ScriptedAgent::new([Turn::reply("Done.")]);
    let workflow = workflow! { <Ask agent={claude().or(codex())} max_turns=3>"Work."</Ask> };
    assert!(cause(script.play(workflow).await).message.contains("codex cannot honour `max_turns`"));
    assert_eq!(script.requests(), []);
}

#[tokio::test]
async fn a_failing_observer_stops_the_agent_and_fails_the_step() {
    let trial = Trial::new().await;
    let env = trial.fake_claude("say hi; sleep 600");
    let workflow = workflow! {
        <Claude env={env} on_progress={|text| Err(anyhow::anyhow!("heard {text}"))}>"Work."</Claude>
    };
    let error = trial.runner().run(workflow).await.unwrap_err();
    assert_eq!(error.failure().unwrap().message(), "heard hi");
}

#[tokio::test]
async fn an_outage_of_hours_and_drops_that_follow_progress_are_waited_out() {
    for failures in
        [Turn::fail(Transient).times(20), Turn::fail(Transient).tokens(10, 10).times(19)]
    {
        let script = ScriptedAgent::new([failures, Turn::reply("Done.")]);
        script.play(workflow! { <Claude>"Work."</Claude> }).await.unwrap();
    }
}

#[tokio::test]
async fn an_outage_that_never_ends_is_given_up_and_explicit_retries_are_a_hard_count() {
    // The waits have a random part, and so has the number that fit in six hours.
    for (tokens, retries, calls) in [(0, None, 28..=53), (10, None, 20..=20), (10, Some(2), 3..=3)]
    {
        let script = ScriptedAgent::new([Turn::fail(Transient).tokens(tokens, 0).repeat()]);
        let ended =
            script.play(workflow! { <Claude maybe_retries={retries}>"Work."</Claude> }).await;
        assert_eq!(cause(ended).kind, Transient);
        assert!(calls.contains(&script.requests().len()), "{}", script.requests().len());
    }
}

#[tokio::test]
async fn a_conversation_that_is_refused_or_too_long_is_replaced_once_and_never_reentered() {
    for (kind, is_named) in [(Refused, false), (Refused, true), (PromptTooLong, true)] {
        let trial = Trial::new().await;
        let dead = Turn::fail(kind).tokens(10, 0).times(2);
        let script = ScriptedAgent::new([Turn::reply("Hello."), dead, Turn::reply("Done.")]);
        let workflow = || {
            let chat = is_named.then(|| create_conversation("chat"));
            workflow! {
                <Claude maybe_conversation={chat}>"Hello."</Claude>
                <Claude maybe_conversation={chat}>"Work."</Claude>
            }
        };
        assert_eq!(cause(trial.scripted(&script).run(workflow()).await).kind, kind);
        assert_eq!((script.requests().len(), trial.notices("starts a new one")), (3, 1));
        trial.scripted(&script).run(workflow()).await.unwrap();

        let requests = script.requests();
        for request in &requests[2..] {
            assert!(matches!(request.conversation, agent::Conversation::New { .. }));
            assert_eq!(request.prompt, "Work.");
        }
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn what_only_the_user_can_mend_passes_through_a_try() {
    let priced = |rate| codex().price(Price::per_million(rate, 1.0));
    let cases = [
        (codex(), 1, Turn::reply("Done."), true),
        (priced(f64::NAN), 1, Turn::reply("Done."), true),
        (priced(1.0).max_turns(3), 1, Turn::reply("Done."), true),
        (claude(), 0, Turn::reply("Done."), true),
        (claude(), 1, Turn::fail(NotInstalled), true),
        (claude(), 1, Turn::fail(Login), true),
        (claude(), 1, Turn::fail(Billing), true),
        (claude(), 1, Turn::fail(MaxTurns), false),
    ];
    for (agent, max_agents, turn, is_setup_fault) in cases {
        let agents = Agents::new().max_agents(max_agents).scripted(ScriptedAgent::new([turn]));
        let runner = agents.runner().limit(StopCondition::Cost(5.0));
        let ended = runner.run(workflow! { <Try> <Ask agent={agent}>"Work."</Ask> </Try> }).await;
        assert_eq!(ended.is_err_and(|it| it.failure().is_some()), is_setup_fault);
    }
}
