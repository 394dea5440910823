//! Whole steps on the real CLIs, against mock APIs.

use std::time::{Duration, SystemTime};

use serde_json::json;
use smithers_agents::*;
use smithers_core::*;
use smithers_db::Status;
use smithers_testkit::{MockApi, Response};

use super::{Trial, only};

fn in_seconds(seconds: u64) -> SystemTime {
    SystemTime::now() + Duration::from_secs(seconds)
}

fn either(trial: &Trial, is_claude: bool, api: &MockApi) -> ConfiguredAgent {
    match is_claude {
        true => claude().env(only(trial.sandbox.claude_subscription_env(api))),
        false => codex().env(only(trial.sandbox.codex_env(api))),
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_usage_limit_is_waited_out() {
    // Codex gives its reset time to the minute, so its wait takes up to one.
    let wait_out = async |is_claude| {
        let (trial, mut is_first) = (Trial::new().await, true);
        let api = MockApi::with(move |_| match std::mem::take(&mut is_first) {
            true => Response::usage_limit(in_seconds(4)),
            false => Response::text("Done."),
        });
        let agent = either(&trial, is_claude, &api);
        let runner = trial.with(Agents::new().backoff(Duration::from_secs(1)));
        runner.run(workflow! { <Ask agent={agent} retries=0>"Work."</Ask> }).await.unwrap();
        let [(reason, until)] = &*trial.waits() else { panic!("{:?}", trial.waits()) };
        assert!(reason.starts_with("usage limit") && smithers_db::engine::now() >= *until);
        assert_eq!(api.requests().len(), 2);
    };
    tokio::join!(wait_out(true), wait_out(false));
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_cost_budget_stops_claude_and_the_rerun_continues_it() {
    let trial = Trial::new().await;
    let call = Response::tool("Glob", json!({"pattern": "*"}));
    let api = MockApi::start([call, Response::text("Late.").after(Duration::from_secs(100))]);
    let workflow = |agent: ConfiguredAgent| workflow! { <Ask agent={agent}>"Work."</Ask> };
    let runner = trial.runner().limit(StopCondition::Cost(0.000_001));
    let stopped = runner.run(workflow(either(&trial, true, &api))).await.unwrap_err();
    assert_eq!(
        (stopped.status(), stopped.spend.output_tokens),
        (Status::Exhausted, 50),
        "{stopped}"
    );

    let api = MockApi::start([Response::text("Done.")]);
    let outcome = trial.runner().run(workflow(either(&trial, true, &api))).await.unwrap();
    assert!(api.was_sent(0, "cut short") && trial.notices("starts a new one") == 0);
    assert_eq!(outcome.spend.output_tokens, 100);
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn claude_falls_back_to_codex_and_is_not_asked_again_while_limited() {
    let trial = Trial::new().await;
    let anthropic = MockApi::start([Response::usage_limit(in_seconds(7200))]);
    let openai = MockApi::with(|_| Response::text("Done."));
    let agent = either(&trial, true, &anthropic).or(either(&trial, false, &openai));
    let workflow = workflow! {
        for n in 0..2 {
            let result = <Ask agent={agent}>"Job {n}."</Ask>;
            assert_eq!((&*result.agent, &*result.output), ("codex", "Done."));
        }
    };
    trial.runner().run(workflow).await.unwrap();
    assert_eq!(
        (anthropic.requests().len(), openai.requests().len(), trial.waits()),
        (1, 2, vec![])
    );
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn agents_that_never_finish_overshoot_a_shared_cost_budget_by_one_call_each() {
    let trial = Trial::new().await;
    let api = MockApi::with(|_| Response::tool("Glob", serde_json::json!({"pattern": "*"})));
    let agent = either(&trial, true, &api);
    let once = workflow! { <Ask agent={agent} max_turns=1>"Work."</Ask> };
    let price =
        Agents::new().dir(trial.sandbox.dir()).runner().run(once).await.unwrap_err().spend.cost_usd;

    let agent = either(&trial, true, &api);
    let workflow =
        workflow! { <Parallel> for _n in 0..3 { <Ask agent={agent}>"Work."</Ask> } </Parallel> };
    let runner = trial.runner().limit(StopCondition::Cost(price * 9.5));
    assert_eq!(runner.run(workflow).await.unwrap_err().status(), Status::Exhausted);
    let calls = api.requests().len() - 1;
    assert!((10..=12).contains(&calls), "{calls}");
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn claude_reports_its_cost_when_it_is_stopped_in_a_tool_or_in_a_model_call() {
    let hang = Response::tool("Bash", json!({"command": "touch started; tail -f /dev/null"}));
    let quick = Response::tool("Bash", json!({"command": "true"}));
    for first in [hang, quick] {
        let trial = Trial::new().await;
        let api = MockApi::start([first, Response::text("Late.").after(Duration::from_secs(100))]);
        let agent = either(&trial, true, &api).allowed_tools(["Bash"]);
        let runner = trial.runner();
        let interrupter = runner.interrupter();
        let stop = async {
            let is_busy =
                || trial.sandbox.read("project/started").is_some() || api.requests().len() == 2;
            crate::eventually("it is busy", is_busy).await;
            interrupter.interrupt(15);
        };
        let (ended, ()) =
            tokio::join!(runner.run(workflow! { <Ask agent={agent}>"Work."</Ask> }), stop);
        let ended = ended.unwrap_err();
        let spend = ended.spend;
        assert_eq!(ended.status(), Status::Interrupted);
        assert!(spend.cost_usd > 0.0 && spend.estimated_usd == 0.0, "{spend:?}");
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn codex_with_a_price_is_stopped_when_the_cost_budget_is_spent() {
    let trial = Trial::new().await;
    let call = Response::tool("exec_command", json!({"cmd": "true"}));
    let api = MockApi::start([call, Response::text("Late.").after(Duration::from_secs(100))]);
    let agent = either(&trial, false, &api).price(Price::per_million(0.0, 1000.0));
    let runner = trial.runner().limit(StopCondition::Cost(0.04));
    let ended = runner.run(workflow! { <Ask agent={agent}>"Work."</Ask> }).await.unwrap_err();
    assert_eq!((ended.status(), ended.spend.output_tokens), (Status::Exhausted, 50), "{ended}");
}
