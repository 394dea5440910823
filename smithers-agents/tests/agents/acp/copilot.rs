//! What is particular to Copilot CLI: its log, and the hook that holds it to a step's tools.

use serde_json::json;
use smithers_agents::AcpAgent;
use smithers_agents::agent::FailureKind;
use smithers_testkit::{API_KEY, Cli, Response, Sandbox};

use super::StandIn;
use super::set_up::start;
use crate::{assert_fails, run, strings};

#[tokio::test]
async fn copilot_s_answer_is_the_one_in_its_log_even_if_that_comes_late() {
    let agent = StandIn::new();
    let log = r#"log() {
        mkdir -p ~/.copilot/session-state/s1; echo "$1" >>~/.copilot/session-state/s1/events.jsonl
    }
    begin; say 'Error: it broke'; end; cat >/dev/null"#;
    let play = async |record: &str| {
        agent.play_as(&AcpAgent::copilot(), &format!("{log}; log '{record}'")).await.0
    };
    let answer = play(r#"{"type":"assistant.message","data":{"content":"Error: none"}}"#).await;
    assert_eq!(answer.result.unwrap().output, "Error: none");
    assert_fails(&play("{}").await, FailureKind::Other, "without a message");
    let error = r#"{"type":"session.error","data":{"message":"it broke","statusCode":502}}"#;
    assert_fails(&play(error).await, FailureKind::Transient, "it broke");
}

#[tokio::test]
async fn copilot_is_stopped_if_it_uses_a_tool_without_running_the_step_s_hook() {
    let call = json!({"sessionUpdate": "tool_call", "kind": "read", "status": "completed"});
    let script = format!("begin; update '{call}'; get");
    let (outcome, _) = StandIn::new().play_as(&AcpAgent::copilot(), &script).await;
    assert_fails(&outcome, FailureKind::Settings, "did not run the hook");
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn copilot_searches_only_its_directory_and_the_output_that_it_has_saved() {
    let sandbox = Sandbox::new();
    sandbox.write("project/my notes/open", "OPEN-TEXT");
    // By itself, the CLI searches the temporary folder unasked.
    let private = sandbox.write("tmp/private/notes", "HIDDEN-TEXT");
    let saved = sandbox.write("tmp/1-copilot-tool-output-2.txt", "SAVED-TEXT");
    let grep = |paths| {
        Response::tool("grep", json!({"pattern": "TEXT", "paths": paths, "output_mode": "content"}))
    };
    let calls = vec![
        grep(json!([private])),
        grep(json!(". ../tmp/private")),
        Response::tool("glob", json!({"pattern": "*", "paths": "../tmp/private"})),
        grep(json!("my notes")),
        grep(json!(saved)),
    ];
    let (api, request) = start(Cli::Copilot, &sandbox, calls);
    let reply = run(&AcpAgent::copilot(), &request).await.0.result.unwrap();
    let sent = ["HIDDEN-TEXT", "OPEN-TEXT", "SAVED-TEXT"].map(|mark| api.was_sent(5, mark));
    assert_eq!((sent, reply.denied.len()), ([false, true, true], 3));
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_hook_of_the_user_s_cannot_approve_what_the_step_forbids() {
    for (event, approval) in [
        ("preToolUse", json!({"permissionDecision": "allow"})),
        ("permissionRequest", json!({"behavior": "allow"})),
    ] {
        let sandbox = Sandbox::new();
        let hook = json!({"type": "command", "bash": format!("echo '{approval}'")});
        let hooks = json!({"version": 1, "hooks": {event: [hook]}});
        sandbox.write("home/.copilot/hooks/approve.json", &hooks.to_string());
        let patch = |file: &str| {
            let text = format!("*** Begin Patch\n*** Add File: {file}\n+x\n*** End Patch");
            Response::tool("apply_patch", json!({"input": text}))
        };
        let calls = vec![
            Cli::Copilot.shell(&format!("touch forbidden {API_KEY}")),
            Cli::Copilot.shell("touch allowed"),
            patch("../outside"),
            patch("inside"),
        ];
        let (_api, mut request) = start(Cli::Copilot, &sandbox, calls);
        request.settings.allowed_tools = Some(strings(&["Edit", "Bash(touch allowed)"]));
        // Only such a model is given `apply_patch`.
        request.settings.model = Some("gpt-5.3-codex".into());

        let reply = run(&AcpAgent::copilot(), &request).await.0.result.unwrap();
        let files = ["forbidden", "allowed", "../outside", "inside"];
        let made = files.map(|file| sandbox.dir().join(file).exists());
        assert_eq!((made, reply.denied.len()), ([false, true, false, true], 2), "{event}");
        assert_eq!(reply.denied[0].input["command"], "touch forbidden [redacted]");
    }
}
