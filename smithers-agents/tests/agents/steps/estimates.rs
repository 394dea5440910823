//! The cost of attempts whose agent does not report one.

use std::time::Duration;

use smithers_agents::*;
use smithers_core::*;
use smithers_db::Status;

use super::{Trial, cause, commit_after, crash, is_spend, only};

/// For a fake Claude Code: `used N` is a model call with that many input tokens.
const USAGE: &str = r#"
used() {
  printf '{"type":"assistant","message":{"id":"m%s","usage":{"input_tokens":%s}}}\n' "$$" "$1"
}
ends() {
  printf '{"type":"result","subtype":"success","is_error":%s,' "$1"
  printf '"terminal_reason":"%s","total_cost_usd":%s}\n' "$2" "$3"
}
"#;

fn six_tries(agent: ConfiguredAgent) -> Workflow {
    workflow! { for _n in 0..6 { <Try> <Ask agent={agent} retries=0>"Work."</Ask> </Try> } }
}

/// Claude with a short `timeout`, and with a short `idle_timeout`.
fn impatient(env: &Env) -> [ConfiguredAgent; 2] {
    let agent = claude().env(env.clone());
    let soon = Duration::from_secs(2);
    [agent.clone().timeout(soon), agent.idle_timeout(soon)]
}

#[tokio::test]
async fn attempts_that_time_out_in_silence_use_up_a_cost_budget() {
    for which in 0..2 {
        let trial = Trial::new().await;
        let env = trial.fake_claude(&format!("{USAGE} used 150000; echo >>calls; sleep 600"));
        let workflow = six_tries(impatient(&env)[which].clone());
        let ended = trial.runner().limit(StopCondition::Cost(1.0)).run(workflow).await.unwrap_err();
        assert_eq!(ended.status(), Status::Exhausted);
        assert_eq!(trial.sandbox.read("project/calls").unwrap().len(), 1);
        assert!(ended.spend.estimated_usd >= 2.25 && ended.to_string().contains("is an estimate"));
    }
}

#[tokio::test]
async fn claude_is_interrupted_first_and_so_reports_its_cost() {
    crate::let_children_trap_sigint();
    for (which, kind) in [AgentFailureKind::Timeout, AgentFailureKind::Idle].into_iter().enumerate()
    {
        let trial = Trial::new().await;
        let env = trial.fake_claude(&format!(
            "{USAGE} trap 'ends true aborted_tools 0.4; exit' INT; used 150000; sleep 600 & wait"
        ));
        let agent = impatient(&env)[which].clone();
        let ended =
            trial.runner().run(workflow! { <Ask agent={agent} retries=0>"Work."</Ask> }).await;
        let spend = ended.as_ref().unwrap_err().spend;
        assert_eq!((cause(ended).kind, spend.cost_usd, spend.estimated_usd), (kind, 0.4, 0.0));
    }
}

#[tokio::test]
async fn an_attempt_that_dies_with_the_engine_is_charged_at_the_dearest_rate_seen() {
    // A model that has reported nothing may be dearer than any that has.
    for (model, estimate) in [("cheap", 0.8), ("new", 3.0)] {
        let trial = Trial::new().await;
        let env = trial.fake_claude(&format!(
            r#"{USAGE} used 100000; echo >>calls
            case $(($(wc -l <calls))) in
                1) ends false completed 0.4 ;;
                3) sleep 600 ;;
                *) ends false completed 0.1 ;;
            esac"#
        ));
        let workflow = |env: Env| {
            workflow! {
                <Claude env={env} model="dear">"One."</Claude>
                <Claude env={env} model="cheap">"Two."</Claude>
                let third = <Claude env={env} model={model}>"Three."</Claude>;
                assert!((third.cost_usd().unwrap() - 0.1 - estimate).abs() < 1e-9, "{third:?}");
            }
        };
        let mut calls = 0;
        let mut third_call = commit_after(1, is_spend);
        let calls_file = trial.sandbox.path("project/calls");
        let at = move |event: &Event| {
            calls += usize::from(matches!(event, Event::StepStarted { .. }));
            calls == 3 && third_call(event)
        };
        assert!(crash(trial.runner(), workflow(env.clone()), at).await);
        std::fs::write(calls_file, "\n\n\n").unwrap();

        // The estimate is of its one call, and of another that may have been under way.
        let spend = trial.runner().run(workflow(env)).await.unwrap().spend;
        assert_eq!((spend.estimated_usd, spend.unpriced_calls), (estimate, 0));
        assert!((spend.cost_usd - 0.6 - estimate).abs() < 1e-9, "{spend:?}");
    }
}

#[tokio::test]
async fn an_estimate_does_not_stop_an_agent_that_lives_to_report_its_cost() {
    let trial = Trial::new().await;
    let env = trial.fake_claude(&format!("{USAGE} used 150000; ends false completed 0.25"));
    let workflow = workflow! { for _n in 0..2 { <Claude env={env}>"Work."</Claude> } };
    let spend = trial.runner().limit(StopCondition::Cost(1.0)).run(workflow).await.unwrap().spend;
    assert_eq!((spend.cost_usd, spend.estimated_usd), (0.5, 0.0));
}

#[tokio::test]
async fn codex_works_under_a_cost_budget_once_it_has_a_price() {
    let trial = Trial::new().await;
    trial.sandbox.fake(
        "codex",
        r#"test "$1" = mcp && exec echo []
        printf '{"type":"turn.completed","usage":{"input_tokens":300000,'
        echo '"cached_input_tokens":200000,"output_tokens":10000}}'"#,
    );
    let env = only(trial.sandbox.env());
    let price = Price::per_million(2.0, 10.0).cache_read(0.5);
    let workflow = workflow! {
        <Ralph>
            let result = <Codex env={env} price={price}>"Work."</Codex>;
            assert_eq!(result.cost_usd(), Some(0.4));
        </Ralph>
    };
    let ended = trial.runner().limit(StopCondition::Cost(1.0)).run(workflow).await.unwrap_err();
    assert_eq!((ended.status(), ended.spend.calls), (Status::Exhausted, 3), "{ended}");
}

#[tokio::test]
async fn an_attempt_that_is_cut_short_in_its_first_model_call_is_not_free() {
    for which in 0..2 {
        let trial = Trial::new().await;
        let env = trial.fake_claude(&format!(
            "{USAGE} trap 'ends true aborted_streaming 0; exit' INT; sleep 600 & wait"
        ));
        let workflow = six_tries(impatient(&env)[which].clone());
        let ended = trial.runner().limit(StopCondition::Cost(0.2)).run(workflow).await.unwrap_err();
        assert_eq!((ended.status(), ended.spend.calls), (Status::Exhausted, 1), "{ended}");
    }
}

#[tokio::test]
async fn a_priced_agent_that_counts_no_tokens_still_uses_up_a_cost_budget() {
    let trial = Trial::new().await;
    trial
        .sandbox
        .fake("codex", r#"test "$1" = mcp && exec echo []; echo '{"type":"turn.completed"}'"#);
    let agent = codex().env(only(trial.sandbox.env())).price(Price::per_million(20.0, 20.0));
    let runner = trial.runner().limit(StopCondition::Cost(1.0));
    let ended = runner.run(six_tries(agent)).await.unwrap_err();
    assert_eq!((ended.status(), ended.spend.calls), (Status::Exhausted, 3), "{ended}");
}
