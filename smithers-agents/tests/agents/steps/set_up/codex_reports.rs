//! What Codex does without reporting it.

use serde_json::json;
use smithers_agents::*;
use smithers_core::*;
use smithers_db::Db;
use smithers_testkit::{MockApi, Response, Sandbox};

use super::calling;
use super::codex::shell;
use crate::steps::{Trial, cause};
use crate::{assert_fails, request_in, run};

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn it_has_no_subagents_so_every_call_is_counted() {
    let trial = Trial::new().await;
    let task = json!({"task_name": "part", "message": "Do a part."});
    let api = calling([Response::tool("spawn_agent", task)]);
    let agent = trial.codex(&api, "agents.enabled = true");
    let result = trial.ask(agent.dangerously_skip_permissions()).await;
    assert!(!api.was_sent(0, "spawn_agent"));
    assert_eq!((api.requests().len(), result.usage.output_tokens), (2, 100));
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_sandbox_that_cannot_start_is_a_fault_of_set_up() {
    let trial = Trial::new().await;
    let without_namespaces =
        r#"exec bwrap --dev-bind / / --unshare-user --disable-userns --cap-drop ALL codex "$@""#;
    trial.sandbox.fake("wrapper", without_namespaces);
    // An isolated step reads no file as it starts, so it finds out only from its first command.
    for (is_isolated, calls) in [(false, 0), (true, 2)] {
        let api = calling([shell("touch in")]);
        let agent = trial.codex(&api, "").program("wrapper");
        let workflow = workflow! { <Ask agent={agent} isolated={is_isolated}>"Work."</Ask> };
        let failure = cause(Agents::new().dir(trial.sandbox.dir()).runner().run(workflow).await);
        assert!(failure.message.contains("sandbox cannot start (bwrap:"), "{failure}");
        assert_eq!((failure.kind, api.requests().len()), (AgentFailureKind::Settings, calls));
    }

    let api = calling([shell("false")]);
    assert!(trial.ask(trial.codex(&api, "")).await.denied.is_empty());
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn the_runs_record_is_out_of_its_reach() {
    for database in ["project/.smithers/smithers.db", "project/runs.db"] {
        let mut trial = Trial::new().await;
        trial.db = Db::open(trial.sandbox.path(database)).await.unwrap();
        trial.sandbox.write("project/scrap", "");
        let api = calling([shell("mv .smithers moved; find . -mindepth 1 -delete")]);
        trial.ask(trial.codex(&api, "")).await;
        assert!(trial.sandbox.read("project/scrap").is_none());
        for path in [database.to_owned(), format!("{database}-wal")] {
            assert!(trial.sandbox.path(&path).exists(), "{path}");
        }
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_turn_after_the_context_overflowed_is_counted() {
    let sandbox = Sandbox::new();
    let api = MockApi::start([shell("true"), shell("true"), Response::context_full()]);
    let mut request = request_in(&sandbox, sandbox.codex_env(&api), "Work.");
    let (overflowed, _) = run(&CodexCli, &request).await;
    assert_fails(&overflowed, AgentFailureKind::PromptTooLong, "context window");
    assert_eq!(overflowed.spend.usage.output_tokens, 100);

    let api = MockApi::with(|_| Response::text("Done."));
    sandbox.codex_env(&api);
    request.conversation = overflowed.continuation().unwrap();
    let (continued, _) = run(&CodexCli, &request).await;
    continued.result.unwrap();
    assert_eq!(continued.spend.usage.output_tokens, 50 * api.requests().len() as u64);
}
