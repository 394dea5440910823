//! What every built-in agent must do, with its real CLI against a mock API.

mod table;

use std::fs::File;
use std::time::Duration;

use serde_json::json;
use smithers_agents::agent::Entry;
use smithers_agents::*;
use smithers_core::*;
use smithers_db::{Db, Status};
use smithers_testkit::{API_KEY, Cli, MockApi, Response};

use super::{Trial, cause, only};
use crate::eventually;

/// Makes a test of each case for each CLI. A case's label is its row in the manual's table.
macro_rules! suite {
    ($($label:literal => $case:ident,)*) => {
        const CASES: &[&str] = &[$($label),*];

        suite!(@cli claude_code Claude $($case)*);
        suite!(@cli codex_cli Codex $($case)*);
        suite!(@cli gemini_cli Gemini $($case)*);
        suite!(@cli opencode_cli OpenCode $($case)*);
        suite!(@cli copilot_cli Copilot $($case)*);
    };
    (@cli $module:ident $cli:ident $($case:ident)*) => {
        mod $module {$(
            #[tokio::test]
            #[ignore = "needs the real CLIs: run .ci/install-clis"]
            async fn $case() {
                super::$case(super::Cli::$cli).await;
            }
        )*}
    };
}

suite! {
    "Edits files, and counts its tokens" => an_edit_is_made_and_counted,
    "Typed answers and repairs" => a_typed_answer_is_repaired_in_its_conversation,
    "Lists a denied command, and carries on" => a_denied_command_is_listed_and_the_turn_goes_on,
    "Continues its conversation after a kill" => a_killed_step_continues_its_conversation,
    "Tells a refused login from an outage" => api_errors_fail_the_step_with_their_kind,
    "Leaves no process when it is cancelled" => a_cancelled_step_leaves_no_process,
    "Takes a prompt that begins with `/` as text" => a_prompt_that_begins_with_a_slash_is_text,
    "Stops at a token budget" => a_token_budget_stops_it_and_the_rerun_continues,
}

/// Starts a daemon and a command that each hold a shared lock on `held`, and never end.
const HANG: &str = "setsid flock -s held sh -c 'touch daemon; exec sleep 600' >/dev/null 2>&1 & \
                    flock -s held sh -c 'touch started; exec sleep 600'";

fn agent(cli: Cli, trial: &Trial, api: &MockApi) -> ConfiguredAgent {
    let agent = match cli {
        Cli::Claude => claude(),
        Cli::Codex => codex(),
        Cli::Gemini => gemini(),
        Cli::OpenCode => opencode(),
        Cli::Copilot => copilot(),
    };
    agent.env(only(cli.env(&trial.sandbox, api))).timeout(Duration::from_secs(300))
}

fn with_shell(cli: Cli, trial: &Trial, api: &MockApi) -> ConfiguredAgent {
    let agent = agent(cli, trial, api);
    if cli == Cli::Codex { agent } else { agent.allowed_tools(["Bash"]) }
}

fn work(agent: ConfiguredAgent) -> Workflow {
    workflow! { <Ask agent={agent} retries=0>"Work."</Ask> }
}

fn exists(trial: &Trial, file: &str) -> bool {
    trial.sandbox.dir().join(file).exists()
}

async fn hangs(trial: &Trial) {
    eventually("the command starts", || exists(trial, "started") && exists(trial, "daemon")).await;
}

fn has_survivor(trial: &Trial) -> bool {
    File::open(trial.sandbox.path("project/held")).unwrap().try_lock().is_err()
}

async fn an_edit_is_made_and_counted(cli: Cli) {
    let trial = Trial::new().await;
    let reply = Response::text(format!("Done, with {API_KEY}."));
    let api = MockApi::start([cli.write(&trial.sandbox.path("project/new.txt")), reply]);
    let agent = agent(cli, &trial, &api);
    let workflow = workflow! {
        let result = <Ask agent={agent}>"Work."</Ask>;
        assert_eq!((&*result.agent, &*result.output), (cli.name(), "Done, with [redacted]."));
        let usage = result.usage;
        assert_eq!((usage.input_tokens, usage.cache_read_tokens, usage.output_tokens), (200, 600, 100));
        assert_eq!(result.cost_usd() > Some(0.0), table::says_yes("Reports its cost", cli));
        assert_eq!(result.denied, []);
    };
    trial.runner().run(workflow).await.unwrap();
    assert_eq!(trial.sandbox.read("project/new.txt").unwrap(), "x\n");

    let transcript = trial.transcript(0).await;
    let call = transcript.iter().position(|entry| matches!(entry, Entry::ToolCall { .. }));
    let result = transcript.iter().position(|it| matches!(it, Entry::ToolResult { .. }));
    assert!(call.is_some() && call < result, "{transcript:?}");
    assert!(!format!("{transcript:?}").contains(API_KEY));
}

async fn a_typed_answer_is_repaired_in_its_conversation(cli: Cli) {
    let trial = Trial::new().await;
    let api = MockApi::start([[2, 1], [1, 2]].map(|list| cli.data(json!({"value": list}))));
    let agent = agent(cli, &trial, &api);
    let workflow = workflow! {
        let sorted = <Ask<Vec<u8>>
            agent={agent}
            validate={|list| { anyhow::ensure!(list.is_sorted(), "it is not sorted"); Ok(()) }}
        >"Sort them."</Ask>;
        assert_eq!((&sorted.data, sorted.usage.output_tokens), (&vec![1, 2], 100));
    };
    let spend = trial.runner().run(workflow).await.unwrap().spend;
    assert!(api.requests()[0].to_string().contains("maximum"), "the schema was not sent");
    assert!(api.was_sent(1, "Sort them.") && api.was_sent(1, "it is not sorted"));
    assert_eq!(trial.notices("starts a new one"), 0);
    let unpriced_calls = if table::says_yes("Reports its cost", cli) { 0 } else { 2 };
    assert_eq!((spend.output_tokens, spend.unpriced_calls), (100, unpriced_calls));
}

async fn a_denied_command_is_listed_and_the_turn_goes_on(cli: Cli) {
    let trial = Trial::new().await;
    let calls = [cli.shell("touch forbidden"), cli.shell("touch allowed")];
    let api = MockApi::start(calls.into_iter().chain([Response::text("Done.")]));
    let has_patterns = table::says_yes("`allowed_tools`", cli);
    let agent = agent(cli, &trial, &api);
    let agent =
        if has_patterns { agent.allowed_tools(["Bash(touch a*)"]) } else { agent.read_only() };
    let workflow = workflow! {
        let result = <Ask agent={agent}>"Work."</Ask>;
        assert_eq!((&*result.output, result.usage.output_tokens), ("Done.", 150));
        assert_eq!(result.denied.len(), if has_patterns { 1 } else { 2 });
        assert!(result.denied[0].input.to_string().contains("touch forbidden"), "{result:?}");
    };
    trial.runner().run(workflow).await.unwrap();
    assert_eq!((exists(&trial, "forbidden"), exists(&trial, "allowed")), (false, has_patterns));
    assert_eq!(trial.notices("was denied"), 1);
}

async fn a_killed_step_continues_its_conversation(cli: Cli) {
    let mut trial = Trial::new().await;
    trial.db = Db::open(trial.sandbox.path("smithers.db")).await.unwrap();
    // A CLI may outlive its command for long enough to make one more model call.
    let never = Response::text("Late.").after(Duration::from_secs(200));
    let api = MockApi::start([cli.shell("echo first-call"), cli.shell(HANG), never]);
    tokio::select! {
        () = hangs(&trial) => {}
        ended = trial.runner().run(work(with_shell(cli, &trial, &api))) => panic!("{ended:?}"),
    }
    let api = MockApi::start([Response::text("Done.")]);
    let spend = trial.runner().run(work(with_shell(cli, &trial, &api))).await.unwrap().spend;
    assert!(api.was_sent(0, "first-call") && api.was_sent(0, "cut short"));
    assert!(!has_survivor(&trial));
    // OpenCode reports a model call only when its tools have finished.
    assert_eq!(spend.output_tokens, if cli == Cli::OpenCode { 100 } else { 150 });
}

async fn api_errors_fail_the_step_with_their_kind(cli: Cli) {
    for (error, kind) in [
        (Response::error(401, "authentication_error", "who are you"), AgentFailureKind::Login),
        (Response::outage("it is down"), AgentFailureKind::Transient),
    ] {
        let trial = Trial::new().await;
        let api = MockApi::with(move |_| error.clone());
        let failure = cause(trial.runner().run(work(agent(cli, &trial, &api))).await);
        assert_eq!(failure.kind, kind, "{failure}");
        assert!(failure.message.starts_with(cli.name()) && !api.requests().is_empty(), "{failure}");
    }
}

async fn a_cancelled_step_leaves_no_process(cli: Cli) {
    let trial = Trial::new().await;
    let api = MockApi::start([cli.shell(HANG)]);
    let runner = trial.runner();
    let interrupter = runner.interrupter();
    let cancel = async {
        hangs(&trial).await;
        assert!(has_survivor(&trial));
        interrupter.interrupt(15);
    };
    let (ended, ()) = tokio::join!(runner.run(work(with_shell(cli, &trial, &api))), cancel);
    assert_eq!(ended.unwrap_err().status(), Status::Interrupted);
    assert!(!has_survivor(&trial));
}

async fn a_prompt_that_begins_with_a_slash_is_text(cli: Cli) {
    let trial = Trial::new().await;
    let write = cli.write(&trial.sandbox.path("project/new.txt"));
    let api = MockApi::start([write, Response::text("Done.")]);
    let (model, model_sent) = match cli {
        Cli::Codex => ("gpt-5.4", "gpt-5.4"),
        Cli::Gemini => ("gemini-2.5-flash-lite", "flash-lite"),
        Cli::OpenCode => ("anthropic/claude-haiku-4-5", "haiku"),
        Cli::Claude | Cli::Copilot => ("claude-haiku-4-5", "haiku"),
    };
    let agent = agent(cli, &trial, &api).model(model).read_only();
    let workflow = workflow! {
        let result = <Ask agent={agent}>"/init the parser"</Ask>;
        assert_eq!(result.output, "Done.");
    };
    trial.runner().run(workflow).await.unwrap();
    assert!(api.was_sent(0, "/init the parser"));
    let sent = api.requests()[0]["model"].to_string();
    assert!(sent.contains(model_sent), "{sent}");
    assert_eq!(trial.sandbox.dir().read_dir().unwrap().count(), 0);
}

async fn a_token_budget_stops_it_and_the_rerun_continues(cli: Cli) {
    let trial = Trial::new().await;
    let file = trial.sandbox.write("project/notes.txt", "Notes.");
    let api =
        MockApi::start([cli.read(&file), Response::text("Late.").after(Duration::from_secs(200))]);
    let runner = trial.runner().limit(StopCondition::TotalTokens(100));
    let stopped = runner.run(work(agent(cli, &trial, &api))).await.unwrap_err();
    assert_eq!(
        (stopped.status(), stopped.spend.output_tokens),
        (Status::Exhausted, 50),
        "{stopped}"
    );

    let api = MockApi::start([Response::text("Done.")]);
    let agent = agent(cli, &trial, &api).system_prompt("NEW-RULES");
    let spend = trial.runner().run(work(agent)).await.unwrap().spend;
    assert!(api.was_sent(0, "cut short") && api.was_sent(0, "NEW-RULES"));
    assert_eq!((spend.output_tokens, trial.notices("starts a new one")), (100, 0));
}
