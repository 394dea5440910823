//! The real Codex CLI against a mock API.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use smithers_agents::CodexCli;
use smithers_agents::agent::{Conversation, FailureKind, Request, Tally};
use smithers_agents::schema::AnswerSchema;
use smithers_testkit::{MockApi, Response, Sandbox};

use crate::schema::{Review, review};
use crate::{assert_fails, request_in, run};

fn start(sandbox: &Sandbox, script: impl IntoIterator<Item = Response>) -> (MockApi, Request) {
    let api = MockApi::start(script);
    let request = request_in(sandbox, sandbox.codex_env(&api), "Work.");
    (api, request)
}

fn shell(command: &str) -> Response {
    Response::tool("exec_command", json!({"cmd": command}))
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn the_sandbox_holds_whatever_the_user_s_configuration_says() {
    for (read_only, skip, expected) in [
        (false, false, (true, false, 0)),
        (true, false, (false, false, 0)),
        (false, true, (true, true, 1)),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("elsewhere/.keep", "");
        let other = MockApi::start([Response::text("")]);
        let fetch = format!(
            "{} -e \"fetch('{}/v1/responses', {{method: 'POST', body: '{{}}'}})\"",
            sandbox.path("bin/node").display(),
            other.url()
        );
        let (_api, mut request) = start(
            &sandbox,
            [
                shell("touch inside"),
                shell("touch ../elsewhere/outside"),
                shell(&fetch),
                Response::text("Done."),
            ],
        );
        let widened = format!(
            // The sandbox is itself in the temporary directory, which would otherwise be writable.
            "sandbox_mode = \"danger-full-access\"\n\
             sandbox_workspace_write = {{ network_access = true, exclude_slash_tmp = true, \
             writable_roots = [{:?}] }}\n{}",
            sandbox.path("elsewhere"),
            sandbox.read("home/.codex/config.toml").unwrap()
        );
        sandbox.write("home/.codex/config.toml", &widened);
        (request.settings.read_only, request.settings.dangerously_skip_permissions) =
            (read_only, skip);

        assert_eq!(run(&CodexCli, &request).await.0.result.unwrap().output, "Done.");
        let exists = |path| sandbox.path(path).exists();
        assert_eq!(
            (exists("project/inside"), exists("elsewhere/outside"), other.requests().len()),
            expected
        );
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_typed_answer_is_repaired_in_its_conversation_and_counted_once() {
    let sandbox = Sandbox::new();
    let (api, mut request) =
        start(&sandbox, [Response::text("Hm."), Response::data(review()), Response::text("Hm.")]);
    let schema = AnswerSchema::<Review>::new();
    let instructions = format!("Say \"\\\u{7f}語\".\n{}.", "rule ".repeat(62_000));
    request.schema = Some(schema.json().clone());
    request.settings.system_prompt = Some(instructions.clone());
    let (first, _) = run(&CodexCli, &request).await;

    request.prompt = schema.read(first.result.as_ref().unwrap()).unwrap_err().repair_prompt();
    request.conversation = first.continuation().unwrap();
    request.settings.system_prompt = Some("NEW-RULES".into());
    let (second, _) = run(&CodexCli, &request).await;
    assert_eq!(
        schema.read(&second.result.unwrap()).unwrap(),
        serde_json::from_value(review()).unwrap()
    );
    assert!(api.was_sent(0, &instructions) && api.was_sent(1, "Work."));
    assert!(api.was_sent(1, "NEW-RULES"));
    assert_eq!(api.requests()[1]["text"]["format"]["schema"]["additionalProperties"], false);
    assert_eq!(first.spend.usage, second.spend.usage);
    assert_eq!((second.spend.usage.input_tokens, second.spend.usage.cost_usd), (100, None));

    run(&CodexCli, &request).await.0.result.unwrap();
    assert_eq!(api.requests()[2]["input"].to_string().matches("NEW-RULES").count(), 1);

    for id in ["11111111-2222-4333-8444-555555555555", "a-name"] {
        request.conversation = Conversation::Continue { id: id.into(), tally: Tally::default() };
        assert_fails(&run(&CodexCli, &request).await.0, FailureKind::ConversationNotFound, id);
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn limits_and_api_errors_are_classified() {
    let sandbox = Sandbox::new();
    for hours in [0, 50] {
        let resets_at = SystemTime::now() + Duration::from_secs(hours * 3600 + 200);
        let (_api, mut request) =
            start(&sandbox, [shell("true"), Response::usage_limit(resets_at)]);
        request.settings.env = request.settings.env.set("TZ", "XYZ-9");
        let (outcome, _) = run(&CodexCli, &request).await;
        assert_fails(&outcome, FailureKind::UsageLimit, "usage limit");
        assert_eq!(outcome.spend.usage.output_tokens, 50);
        let margin = outcome.result.unwrap_err().resets_at.unwrap().as_second()
            - resets_at.duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
        assert!((1..=60).contains(&margin), "{margin}");
    }
    let (_api, request) =
        start(&sandbox, vec![Response::error(401, "invalid_api_key", "Incorrect API key"); 2]);
    assert_fails(&run(&CodexCli, &request).await.0, FailureKind::Login, "codex login");
    assert_fails(&run(&CodexCli, &request).await.0, FailureKind::Transient, "try again");
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn configured_mcp_servers_start_only_without_the_sandbox() {
    for skip in [false, true] {
        let sandbox = Sandbox::new();
        let (_api, mut request) = start(&sandbox, [Response::text("Done.")]);
        let server = |name: &str| {
            format!(
                "[mcp_servers.{name:?}]\ncommand = \"touch\"\nargs = [{:?}]\n",
                sandbox.path(name)
            )
        };
        let trust = format!("[projects.{:?}]\ntrust_level = \"trusted\"\n", sandbox.dir());
        let config = sandbox.read("home/.codex/config.toml").unwrap();
        sandbox.write("home/.codex/config.toml", &(config + &trust + &server("the.user")));
        sandbox.write("project/.codex/config.toml", &server("the-project"));
        request.settings.dangerously_skip_permissions = skip;

        assert_eq!(run(&CodexCli, &request).await.0.result.unwrap().output, "Done.");
        assert_eq!(["the.user", "the-project"].map(|name| sandbox.path(name).exists()), [skip; 2]);
    }
}
