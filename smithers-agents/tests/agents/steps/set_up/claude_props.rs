//! What Claude Code makes of a step's props, and of its API's errors.

use serde_json::json;
use smithers_agents::*;
use smithers_core::*;
use smithers_db::Db;
use smithers_testkit::{MockApi, Response};

use super::calling;
use super::claude::write;
use crate::steps::{Trial, cause};
use crate::{assert_fails, request_in, run};

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_pattern_for_write_approves_and_denies_as_it_is_written() {
    let trial = Trial::new().await;
    let api = calling(["src/new", "src/generated/new", "new"].map(write));
    let agent = trial.claude(&api).allowed_tools(["Write(src/**)"]);
    trial.ask(agent.disallowed_tools(["Write(src/generated/**)"])).await;
    let files = ["project/src/new", "project/src/generated/new", "project/new"];
    assert_eq!(trial.made(&files), ["project/src/new"]);
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn claude_cannot_write_to_the_runs_record() {
    let mut trial = Trial::new().await;
    trial.db = Db::open(trial.sandbox.path("project/.smithers/smithers.db")).await.unwrap();
    let api = calling([".smithers/new", "new"].map(write));
    trial.ask(trial.claude(&api)).await;
    assert_eq!(trial.made(&["project/.smithers/new", "project/new"]), ["project/new"]);
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Ticket {
    #[schemars(regex(pattern = r"(?i)^bug\-\d+$"))]
    id: String,
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_pattern_that_javascript_lacks_is_checked_and_repaired() {
    let trial = Trial::new().await;
    let api = MockApi::start(["seven", "BUG-7"].map(|id| Response::data(json!({"id": id}))));
    let agent = trial.claude(&api);
    let workflow = workflow! {
        let ticket = <Ask<Ticket> agent={agent}>"Which ticket?"</Ask>;
        assert_eq!(ticket.data.id, "BUG-7");
    };
    trial.runner().run(workflow).await.unwrap();
    assert!(api.was_sent(0, r"(?i)^bug\-\d+$") && api.was_sent(1, "must match the pattern"));
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn errors_of_the_account_and_of_the_context_have_their_kinds() {
    let sandbox = smithers_testkit::Sandbox::new();
    let outcome_of = async |response: Response| {
        let api = MockApi::with(move |_| response.clone());
        let mut request = request_in(&sandbox, sandbox.claude_env(&api), "Work.");
        request.settings.model = Some("claude-sonnet-4-6".into());
        run(&ClaudeCode, &request).await.0
    };
    let bad_request = |message| Response::error(400, "invalid_request_error", message);

    let limit = "You have reached your specified API usage limits. You will regain access on \
                 2031-02-01 at 00:00 UTC.";
    let failure = outcome_of(bad_request(limit)).await.result.unwrap_err();
    assert_eq!(failure.kind, AgentFailureKind::UsageLimit);
    assert_eq!(failure.resets_at, Some("2031-02-01T00:00:00Z".parse().unwrap()));

    let disabled = outcome_of(bad_request("This organization has been disabled.")).await;
    assert_fails(&disabled, AgentFailureKind::Login, "disabled organization");
    let full = outcome_of(Response::context_full()).await;
    assert_fails(&full, AgentFailureKind::PromptTooLong, "context window");
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn missing_cloud_credentials_are_a_fault_of_the_login() {
    let trial = Trial::new().await;
    let api = calling([]);
    let agent = trial.claude(&api).env([
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", &api.url()),
        ("ANTHROPIC_BEDROCK_BASE_URL", &api.url()),
        ("CLAUDE_CODE_MAX_RETRIES", "0"),
    ]);
    let failure = cause(trial.runner().run(workflow! { <Ask agent={agent}>"Work."</Ask> }).await);
    assert!(failure.kind == AgentFailureKind::Login && failure.message.contains("cloud provider"));
    assert_eq!(trial.notices("will bill"), 0);
}
