//! Runs that the first release left open in each kind of step finish, with nothing repeated.

use std::process::Command;

use serde_json::json;
use smithers::db::engine::now;

use super::fixture::Fixture;
use crate::program::*;

#[tokio::test]
async fn an_agent_continues_its_own_conversation() {
    let fixture = Fixture::restore("agent").await;
    fixture.finish(&[]).says("5 steps, 300 tokens");
    let continued = format!("build continues {}", fixture.conversation_of("build"));
    assert_eq!(fixture.ran(), [&continued, "after-plan-build", "last"]);
}

#[tokio::test]
async fn a_named_conversation_goes_on_in_the_next_step() {
    let fixture = Fixture::restore("conversation").await;
    fixture.finish(&[]);
    let continued = format!("revise continues {}", fixture.conversation_of("draft"));
    assert_eq!(fixture.ran(), ["between", &continued, "last"]);
}

#[tokio::test]
async fn a_retry_waits_for_its_stored_deadline() {
    let fixture = Fixture::with_time_left("retry", 2000).await;
    fixture.finish(&[]);
    assert!(now() >= fixture.deadline);
    assert_eq!(fixture.ran(), ["overloaded starts", "last"]);
}

#[tokio::test]
async fn a_retry_that_was_used_stays_used() {
    let fixture = Fixture::restore("retry").await;
    run(fixture.command(&[]).env("HOLD", "overloaded")).expect(1).says("Overloaded");
    assert_eq!(fixture.ran(), ["overloaded starts"]);
}

#[tokio::test]
async fn a_step_that_waited_for_a_usage_limit_tries_again() {
    let fixture = Fixture::with_time_left("usage-limit", 1_800_000).await;
    fixture.finish(&[]);
    assert!(now() < fixture.deadline);
    assert_eq!(fixture.ran(), ["limited starts", "last"]);
}

#[tokio::test]
async fn a_merge_that_was_in_its_check_lands_once() {
    let fixture = Fixture::restore("merge").await;
    fixture.finish(&[]);
    assert_eq!(fixture.ran(), ["check", "last"]);

    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "git log --format=%s; git branch; git status --short; cat *.txt"]);
    let state = run(&mut confined(&fixture.sandbox, shell)).expect(0).stdout;
    assert_eq!(state, "Add the feature\nOther\nStart\n* main\nfeature\nother\nstart\n");
}

#[tokio::test]
async fn an_approval_takes_the_answer_to_its_stored_request() {
    let fixture = Fixture::with_time_left("approval", 1_800_000).await;
    let db = latest(&fixture.sandbox).await;
    let execution = executions(&fixture.sandbox).await.remove(0);
    let wait = db.executions().inspect(execution).await.unwrap().waits.remove(0);
    assert_eq!(wait.waiting.until, Some(fixture.deadline));
    let answer = json!({ "approved": true, "note": null });
    db.inbox().leave_answer(wait.request, answer).await.unwrap();

    fixture.finish(&[]);
    assert_eq!(fixture.ran(), ["approved-true", "last"]);
}

#[tokio::test]
async fn a_sleep_of_an_hour_waits_only_for_what_is_left() {
    let fixture = Fixture::with_time_left("sleep", 2000).await;
    fixture.finish(&[]);
    assert!(now() >= fixture.deadline);
    assert_eq!(fixture.ran(), ["last"]);
}

#[tokio::test]
async fn a_once_step_runs_again_only_when_asked() {
    for (flag, ran) in [("--skip", &["last"][..]), ("--retry", &["deploy", "last"])] {
        let fixture = Fixture::restore("once").await;
        run(&mut fixture.command(&[])).expect(2).says("is marked `once`");
        assert!(fixture.ran().is_empty());
        fixture.finish(&[flag, "deploy"]);
        assert_eq!(fixture.ran(), ran);
    }
}

#[tokio::test]
async fn open_arms_go_on_with_what_they_bound_though_a_condition_has_turned_false() {
    let fixture = Fixture::restore("arms").await;
    fixture.finish(&[]);
    assert_eq!(fixture.ran(), ["verify", "limit-false", "last"]);
}

#[tokio::test]
async fn a_for_finishes_its_open_item_and_keeps_the_values_of_the_others() {
    let fixture = Fixture::restore("items").await;
    fixture.finish(&[]);
    assert_eq!(fixture.ran(), ["end-b", "start-c", "end-c", "end-a+end-b+end-c", "last"]);
}

#[tokio::test]
async fn a_for_with_a_key_finishes_its_open_item() {
    let fixture = Fixture::restore("keyed-items").await;
    fixture.finish(&[]);
    assert_eq!(fixture.ran(), ["end-parser", "start-docs", "end-docs", "last"]);
}

#[tokio::test]
async fn nested_loops_go_on_from_their_iterations() {
    let fixture = Fixture::restore("loops").await;
    fixture.finish(&[]).says("9 iterations");
    assert_eq!(fixture.ran(), ["2.2", "3.1", "3.2", "last"]);
}

#[tokio::test]
async fn a_signal_that_was_not_recorded_is_refused_until_a_restart() {
    let fixture = Fixture::restore("signal").await;
    run(&mut fixture.command(&[])).expect(2).says("`--restart` starts from the top");
    assert_eq!(fixture.ran(), [""; 0]);
    fixture.finish(&["--restart"]);
    assert_eq!(fixture.ran(), ["first", "count starts", "between", "count-1", "last"]);
}

#[tokio::test]
async fn a_damaged_iteration_refuses_the_resume_by_name() {
    let fixture = Fixture::restore("loops").await;
    fixture.execute("UPDATE smithers_nodes SET detail = '{' WHERE label = '#2'").await;
    run(&mut fixture.command(&[]))
        .expect(2)
        .says("`match/Loops/Ralph`, the record of its newest iteration cannot be read");
    assert!(fixture.ran().is_empty());
}
