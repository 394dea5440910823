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
async fn failed_attempts_count_running_totals_count_once_and_a_killed_one_is_estimated() {
    let trial = Trial::new().await;
    let env = trial.fake_claude(
        r#"cost() {
            printf '{"type":"result","subtype":"success","is_error":false,'
            printf '"result":"x","total_cost_usd":%s}\n' "$1"
        }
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
        <Claude env={env} on_progress={|text| if text == "working" { interrupter.interrupt(15) }}>
            "Work."
        </Claude>
    };
    let spend = runner.run(workflow).await.unwrap_err().spend;
    assert_eq!((spend.cost_usd, spend.estimated_usd, spend.calls), (0.85, 0.3, 3));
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

/// Claude Code at work on a task that costs `$NEED` dollars in all, in calls of one dollar.
const SPENDER: &str = r#"for arg; do case $arg in --max-budget-usd=*) limit=${arg#*=} ;; esac; done
    echo "$limit" >>limits
    until test "$(wc -l <limits)" -ge "$TOGETHER"; do sleep 0.05; done
    touch "$ME"; spent=0; end='"error_max_budget_usd","is_error":true'
    while awk "BEGIN { exit !($spent < $limit) }"; do
        spent=$((spent + 1)); echo >>"$ME"; echo >>bill
        if test "$(wc -l <"$ME")" -ge "$NEED"; then end='"success","is_error":false'; break; fi
    done
    echo "{\"type\":\"result\",\"subtype\":$end,\"total_cost_usd\":$(wc -l <"$ME")}""#;

/// The status, what was really spent, and the limit of each attempt, under a budget of $20.
async fn spend_together(needs: &[u32]) -> (Status, usize, String) {
    let trial = Trial::new().await;
    let env = trial.fake_claude(SPENDER).set("TOGETHER", needs.len().min(4).to_string());
    let workflow = workflow! {
        <Parallel>
            for (me, need) in needs.iter().enumerate() key me {
                <Claude env={env.clone().set("ME", me.to_string()).set("NEED", need.to_string())}>
                    "Work."
                </Claude>
            }
        </Parallel>
    };
    let ended = trial.runner().limit(StopCondition::Cost(20.0)).run(workflow).await;
    let read = |file| trial.sandbox.read(file).unwrap();
    let status = ended.map_or_else(|error| error.status(), |outcome| outcome.status());
    (status, read("project/bill").len(), read("project/limits").replace('\n', " "))
}

#[tokio::test]
async fn agents_that_run_at_once_keep_to_one_cost_budget() {
    let (status, spent, limits) = spend_together(&[100; 6]).await;
    assert_eq!((status, spent, limits.as_str()), (Status::Exhausted, 20, "5 5 5 5 "));
}

#[tokio::test]
async fn an_agent_that_needs_more_than_its_share_gets_what_the_others_leave() {
    let (status, spent, limits) = spend_together(&[15, 1, 1, 1]).await;
    assert_eq!((status, spent), (Status::Completed, 18), "{limits}");
}

/// A `for` whose every item adds another and calls an agent.
#[component]
fn Runaway(has_own_budget: bool) -> Workflow {
    let last = create_persisted("last", 0);
    workflow! {
        for n in last.get()..=last.get() {
            if has_own_budget {
                <Orchestration stop_conditions={[StopCondition::Cost(5.0)]}>
                    <Claude>"Work."</Claude>
                </Orchestration>
            } else {
                <Claude>"Work."</Claude>
            }
            last.set(n + 1);
        }
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn a_runaway_ends_after_a_thousand_calls_even_if_each_item_has_a_budget() {
    for has_own_budget in [false, true] {
        let (trial, script) =
            (Trial::new().await, ScriptedAgent::new([Turn::reply("More.").repeat()]));
        for _resume in 0..2 {
            let workflow = workflow! { <Runaway has_own_budget={has_own_budget} /> };
            let ended = trial.scripted(&script).run(workflow).await.unwrap_err();
            assert_eq!((ended.status(), script.requests().len()), (Status::Exhausted, 1000));
            assert!(ended.to_string().contains("`StopCondition::AgentCalls`"), "{ended}");
        }
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn a_budget_of_calls_tokens_or_cost_replaces_the_default_cap() {
    let (trial, turn) = (Trial::new().await, Turn::reply("More.").tokens(1, 0).cost(1.0));
    let script = ScriptedAgent::new([turn.repeat()]);
    let cases = [
        (vec![StopCondition::Time(Duration::from_secs(3600))], 1000),
        (vec![StopCondition::AgentCalls(1001)], 1001),
        (vec![StopCondition::TotalTokens(1002)], 1002),
        (vec![StopCondition::Cost(1003.0)], 1003),
    ];
    for (conditions, calls) in cases {
        let workflow = workflow! {
            <Orchestration stop_conditions={conditions}> <Runaway /> </Orchestration>
        };
        assert_eq!(trial.scripted(&script).run(workflow).await.unwrap_err().spend.calls, calls);
    }
}

#[tokio::test]
async fn a_token_budget_does_not_lift_the_default_cap_for_an_agent_that_counts_no_tokens() {
    let trial = Trial::new().await;
    let script = ScriptedAgent::new([Turn::reply("More.").tokens(0, 0).repeat()]);
    let runner = trial.scripted(&script).limit(StopCondition::TotalTokens(5000));
    assert_eq!(runner.run(workflow! { <Runaway /> }).await.unwrap_err().spend.calls, 1000);
}
