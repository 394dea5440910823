//! Which requests for permission are granted, and what happens when an agent does not ask.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use smithers_agents::agent::{FailureKind, Request};
use smithers_agents::{AcpAgent, Agent};

use super::{StandIn, ask};
use crate::{assert_fails, strings};

fn on_path(kind: &str, path: &str) -> Value {
    json!({"kind": kind, "locations": [{"path": path}]})
}

fn command(line: &str) -> Value {
    json!({"kind": "execute", "rawInput": {"command": line}})
}

/// Asks about each call in turn, and checks that the answer is the one beside it.
async fn assert_granted(agent: &StandIn, calls: &[(Value, bool)]) {
    let mut script = String::from("begin\n");
    for (number, (call, _)) in calls.iter().enumerate() {
        let mut call = call.clone();
        call["toolCallId"] = number.to_string().into();
        script.push_str(&ask(call));
    }
    let reply = agent.play(&(script + "say Done.; end")).await.0.result.unwrap();
    let received = agent.received();
    assert_eq!(received.len(), 3 + calls.len());
    for ((call, is_granted), answer) in calls.iter().zip(&received[3..]) {
        let expected = if *is_granted { "id of allow_once" } else { "id of reject_once" };
        assert_eq!(answer["result"]["outcome"]["optionId"], expected, "{call}");
    }
    assert_eq!(reply.denied.len(), calls.iter().filter(|(_, is_granted)| !is_granted).count());
}

#[tokio::test]
async fn by_default_it_reads_and_edits_only_its_directory() {
    let agent = StandIn::new();
    let sandbox = &agent.sandbox;
    sandbox.write("project/.git/config", "");
    symlink(sandbox.path("home"), sandbox.path("project/out")).unwrap();
    symlink(sandbox.path("home/missing"), sandbox.path("project/dangling")).unwrap();
    symlink(".git", sandbox.path("project/alias")).unwrap();
    let calls = [
        (on_path("edit", "src/new/lib.rs"), true),
        (on_path("edit", sandbox.path("project/.gitignore").to_str().unwrap()), true),
        (on_path("delete", ".github/workflows/ci.yml"), true),
        (on_path("read", ".git/config"), true),
        (json!({"kind": "search"}), true),
        (on_path("read", "../home/file"), false),
        (on_path("edit", "../project-2/file"), false),
        (on_path("edit", "missing/../../file"), false),
        (on_path("edit", "out/file"), false),
        (on_path("edit", "dangling"), false),
        (on_path("edit", "alias/hooks/pre-commit"), false),
        (on_path("edit", "sub/.GIT/config"), false),
        (on_path("edit", ".gemini/settings.json"), false),
        (on_path("edit", "opencode.json"), false),
        (
            json!({"kind": "move", "locations": [{"path": "a"}], "content": [{"path": "../a"}]}),
            false,
        ),
        (json!({"kind": "edit"}), false),
        (command("ls"), false),
        (json!({"kind": "fetch"}), false),
        (json!({"title": "something new"}), false),
    ];
    assert_granted(&agent, &calls).await;
}

#[tokio::test]
async fn a_pattern_allows_one_simple_command_or_its_own_exact_text() {
    let mut agent = StandIn::new();
    let patterns =
        ["Bash(cargo *)", "Bash(git log:*)", "Bash(make a && make b)", "Bash(x *-b-* z)"];
    agent.request.settings.allowed_tools =
        Some(strings(&[&["Read", "Glob", "Grep", "Edit"][..], &patterns].concat()));
    let granted = ["cargo test --lib", "cargo", "git log -3", "make a && make b", "x a-b-c z"];
    let refused = [
        "cargo-other",
        "git push",
        "make a",
        "x a-c z",
        "cargo test; touch f",
        "cargo test && touch f",
        "cargo test\ntouch f",
        "cargo test | tee f",
        "cargo test >f",
        "cargo $(touch f)",
        "cargo `touch f`",
    ];
    let mut calls = vec![(json!({"kind": "execute", "title": "cargo test"}), false)];
    calls.extend(granted.map(|line| (command(line), true)));
    calls.extend(refused.map(|line| (command(line), false)));
    assert_granted(&agent, &calls).await;
}

#[tokio::test]
async fn without_checks_everything_is_granted() {
    let mut agent = StandIn::new();
    agent.request.settings.dangerously_skip_permissions = true;
    let calls =
        [on_path("edit", "../.git/x"), command("a | b"), json!({"kind": "fetch"}), json!({})];
    assert_granted(&agent, &calls.map(|call| (call, true))).await;
}

#[tokio::test]
async fn an_agent_that_goes_beyond_the_step_without_asking_is_stopped() {
    let agent = StandIn::new();
    for (mut call, is_stopped) in
        [(command("ls"), true), (on_path("edit", "../f"), true), (on_path("edit", "f"), false)]
    {
        call["sessionUpdate"] = "tool_call".into();
        call["status"] = "completed".into();
        let (outcome, _) = agent.play(&format!("begin; update '{call}'; say Done.; end")).await;
        if is_stopped {
            assert_fails(&outcome, FailureKind::Settings, "without asking");
        } else {
            outcome.result.unwrap();
        }
    }
}

#[test]
fn tool_rules_that_cannot_be_honoured_are_refused() {
    for (allowed, disallowed, skips_checks, words) in [
        (&["WebFetch"][..], &[][..], false, "`WebFetch` in `allowed_tools`"),
        (&["Read(docs/**)"], &[], false, "`Read(docs/**)`"),
        (&["Bash"], &["Bash(rm *)"], false, "`Bash(rm *)` in `disallowed_tools`"),
        (&["Bash(ls *)"], &[], true, "`Bash(ls *)`"),
    ] {
        let mut request = Request::new("Work.");
        request.settings.allowed_tools = Some(strings(allowed));
        request.settings.disallowed_tools = strings(disallowed);
        request.settings.dangerously_skip_permissions = skips_checks;
        let failure = AcpAgent::gemini().check(&request).unwrap_err();
        assert!(
            failure.kind == FailureKind::Settings && failure.message.contains(words),
            "{failure}"
        );
    }
}
