//! Calls, tokens, cost and budgets.

use std::time::Duration;

use smithers_agents::*;
use smithers_core::*;
use smithers_db::Status;

use super::{Trial, cause, commit_after, crash, is_spend};

fn rounds(limit: Option<u32>) -> Workflow {
    workflow! { <Ralph maybe_max_iterations={limit}> <Claude>"Work."</Claude> </Ralph> }
}

#[tokio::test]
async fn an_agent_that_never_finishes_is_called_as_often_as_the_limit_says() {
    for (limit, calls, status) in [
        (Some(3), 3, Status::Exhausted),
        (None, 10, Status::Exhausted),
        (Some(0), 0, Status::Failed),
    ] {
        let script = ScriptedAgent::new([Turn::reply("Nearly.").repeat()]);
        assert_eq!(script.play(rounds(limit)).await.unwrap_err().status(), status);
        assert_eq!(script.requests().len(), calls);
    }
}

#[tokio::test]
async fn a_claim_of_success_does_not_end_the_loop() {
    let trial = Trial::new().await;
    let claim = Turn::reply("All tests pass. DONE");
    let script = ScriptedAgent::new([claim.clone().times(2), claim.write("fixed", "").repeat()]);
    let workflow = workflow! {
        <Ralph>
            <Claude>"Fix it."</Claude>
            let check = <Command run="test -e fixed" allow_failure />;
            if check.success() { <Break /> }
        </Ralph>
    };
    assert_eq!(trial.scripted(&script).run(workflow).await.unwrap().spend.calls, 3);
}

#[tokio::test]
async fn five_rounds_cost_a_dollar_across_a_kill() {
    let trial = Trial::new().await;
    let script = || ScriptedAgent::new([Turn::reply("Nearly.").cost(0.2).repeat()]);
    let third_end = commit_after(3, |event| matches!(event, Event::StepEnded { .. }));
    assert!(crash(trial.scripted(&script()), rounds(Some(5)), third_end).await);
    let resumed = script();
    let error = trial.scripted(&resumed).run(rounds(Some(5))).await.unwrap_err();
    assert_eq!((resumed.requests().len(), error.iterations, error.spend.cost_usd), (2, 5, 1.0));
}

#[tokio::test]
async fn failed_attempts_count_running_totals_count_once_and_a_killed_one_is_unknown() {
    let trial = Trial::new().await;
    let env = trial.fake_claude(
        r#"cost() { echo "{\"type\":\"result\",\"subtype\":\"success\",\"is_error\":false,\"result\":\"x\",\"total_cost_usd\":$1}"; }
        echo >>calls
        case $(($(wc -l <calls))) in
            1) cost 0.30; kill -KILL $$ ;;
            2) cost 0.40; say more; cost 0.55; kill -KILL $$ ;;
            *) say working; sleep 600 ;;
        esac"#,
    );
    let runner = trial.with(Agents::new().backoff(Duration::ZERO));
    let interrupter = runner.interrupter();
    let workflow = workflow! {
        <Claude env={env} on_progress={|text| if text == "working" { interrupter.interrupt(15) }}>"Work."</Claude>
    };
    let spend = runner.run(workflow).await.unwrap_err().spend;
    assert_eq!((spend.cost_usd, spend.calls, spend.unpriced_calls), (0.55, 3, 1));
}

#[tokio::test]
async fn what_remains_of_a_cost_budget_is_passed_down() {
    let trial = Trial::new().await;
    let script = ScriptedAgent::new([Turn::reply("Nearly.").cost(0.25).repeat()]);
    let error = trial
        .scripted(&script)
        .limit(StopCondition::Cost(0.75))
        .run(rounds(None))
        .await
        .unwrap_err();
    assert_eq!((error.status(), error.steps, error.spend.cost_usd), (Status::Exhausted, 3, 0.75));
    let left: Vec<_> =
        script.requests().iter().map(|it| it.settings.max_cost_usd.unwrap()).collect();
    assert_eq!(left, [0.75, 0.5, 0.25]);
}

#[tokio::test]
async fn a_token_budget_stops_a_running_agent_and_a_higher_one_continues_it() {
    let trial = Trial::new().await;
    let slow =
        ScriptedAgent::new([Turn::reply("Late.").tokens(0, 100).delay(Duration::from_secs(600))]);
    let workflow = || {
        workflow! {
            let result = <Claude>"Work."</Claude>;
            assert_eq!(result.tokens(), 105);
        }
    };
    let error = trial
        .scripted(&slow)
        .limit(StopCondition::TotalTokens(50))
        .run(workflow())
        .await
        .unwrap_err();
    assert_eq!(error.status(), Status::Exhausted);
    let quick = ScriptedAgent::new([Turn::reply("Done.").tokens(0, 5)]);
    assert_eq!(trial.scripted(&quick).run(workflow()).await.unwrap().spend.tokens(), 105);
    assert_eq!(quick.requests()[0].conversation.id(), slow.requests()[0].conversation.id());
}

#[tokio::test]
async fn the_spend_of_a_killed_attempt_is_kept() {
    let trial = Trial::new().await;
    let script = |delay| {
        ScriptedAgent::new([Turn::reply("Done.").cost(0.25).delay(Duration::from_secs(delay))])
    };
    let workflow = || {
        workflow! {
            let result = <Claude>"Work."</Claude>;
            assert_eq!(result.cost_usd(), Some(0.5));
        }
    };
    assert!(crash(trial.scripted(&script(600)), workflow(), commit_after(1, is_spend)).await);
    assert_eq!(trial.scripted(&script(0)).run(workflow()).await.unwrap().spend.cost_usd, 0.5);
}

#[tokio::test]
async fn codex_is_refused_under_a_cost_budget_even_as_a_fallback() {
    for agent in [codex(), claude().or(codex())] {
        let (trial, script) = (Trial::new().await, ScriptedAgent::new([Turn::reply("Done.")]));
        let runner = trial.scripted(&script).limit(StopCondition::Cost(5.0));
        let failure = cause(runner.run(workflow! { <Ask agent={agent}>"Work."</Ask> }).await);
        assert!(failure.message.contains("token budget") && script.requests().is_empty());
    }
}
