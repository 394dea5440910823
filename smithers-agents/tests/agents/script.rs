use std::time::Duration;

use smithers_agents::agent::{FailureKind, Request};
use smithers_agents::{ScriptedAgent, Turn};
use smithers_testkit::Sandbox;

use crate::{assert_fails, request_in, run, run_until_tokens};

async fn ask(agent: &ScriptedAgent, step: &str, prompt: &str) -> String {
    let result = run(&agent.in_step(Some(step.into())), &Request::new(prompt)).await.0.result;
    result.map_or_else(|failure| failure.message, |reply| reply.output)
}

#[tokio::test]
async fn turns_are_matched_before_they_are_taken_in_order() {
    let agent = ScriptedAgent::new([
        Turn::reply("any").times(2),
        Turn::reply("reviewed").for_step("review").repeat(),
        Turn::data([1]).for_prompt("count"),
    ]);
    let asked = [
        ("review", "a", "reviewed"),
        ("x", "count", "[1]"),
        ("x", "count", "any"),
        ("review", "b", "reviewed"),
        ("x", "c", "any"),
    ];
    for (step, prompt, reply) in asked {
        assert_eq!(ask(&agent, step, prompt).await, reply);
    }
    assert!(
        ask(&agent, "x", "d").await.contains("no turn left for step `x` with the prompt \"d\"")
    );
    assert_eq!(agent.prompts(), ["a", "count", "count", "b", "c", "d"]);
}

#[tokio::test]
async fn a_turn_that_was_stopped_is_played_again() {
    let script = ScriptedAgent::new([
        Turn::reply("one").tokens(0, 5).delay(Duration::from_millis(200)),
        Turn::reply("two"),
    ]);
    let stopped = run_until_tokens(&script, &Request::new("Go."), 5).await;
    assert_fails(&stopped, FailureKind::Stopped, "stopped");
    assert_eq!(ask(&script, "x", "Go.").await, "one");
}

#[tokio::test]
async fn file_changes_can_be_repeated_and_stay_inside() {
    let sandbox = Sandbox::new();
    sandbox.write("project/a", "x");
    sandbox.write("project/gone", "");
    let changes = Turn::reply("").write("new/b", "b").edit("a", "x", "xy").delete("gone").times(2);
    let agent = ScriptedAgent::new([
        changes,
        Turn::reply("").write("../out", ""),
        Turn::reply("").edit("a", "q", "r"),
    ]);
    let request = request_in(&sandbox, sandbox.env(), "Go.");
    for _ in 0..2 {
        run(&agent, &request).await.0.result.unwrap();
        assert_eq!(
            ["a", "new/b", "gone"].map(|file| sandbox.read(&format!("project/{file}"))),
            [Some("xy".into()), Some("b".into()), None]
        );
    }
    assert_fails(&run(&agent, &request).await.0, FailureKind::Other, "must stay inside");
    assert_fails(&run(&agent, &request).await.0, FailureKind::Other, "does not contain \"q\"");
}

#[tokio::test]
async fn failures_limits_and_budgets_are_played() {
    let hour = Duration::from_secs(3600);
    let agent = ScriptedAgent::new([
        Turn::usage_limit(hour),
        Turn::reply("").delay(hour),
        Turn::reply("").cost(2.0),
    ]);
    let mut request = Request::new("Go.");
    request.settings.timeout = Duration::from_millis(10);
    request.settings.max_cost_usd = Some(1.0);
    assert!(
        run(&agent, &request).await.0.result.unwrap_err().resets_at.unwrap()
            > jiff::Timestamp::now()
    );
    assert_fails(&run(&agent, &request).await.0, FailureKind::Timeout, "`timeout`");
    let (over, _) = run(&agent, &request).await;
    assert_fails(&over, FailureKind::Budget, "budget");
    assert_eq!(over.spend.usage.cost_usd, Some(2.0));
}

#[tokio::test]
async fn files_are_read_as_saved_and_faults_name_their_line() {
    let sandbox = Sandbox::new();
    let load = |text: &str| ScriptedAgent::from_file(sandbox.write("script.json", text));
    let agent =
        load("\u{feff}\r\n[\r\n\r\n{\"reply\": \"hi\"},\r\n{\"data\": null}]\r\n\r\n").unwrap();
    assert_eq!([ask(&agent, "x", "a").await, ask(&agent, "x", "b").await], ["hi", "null"]);
    for (turn, words) in [
        (r#"{"replay": ""}"#, "unknown field `replay`"),
        ("{reply}", "key must be"),
        ("{}", "needs `reply`"),
    ] {
        let error = load(&format!("[\n{{\"reply\": \"\"}},\n{turn},\n\n{{\"reply\": \"\"}}]"))
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("script.json") && error.contains("line 3") && error.contains(words),
            "{error}"
        );
    }
}
