//! The real Claude Code CLI against a mock API.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use smithers_agents::agent::{Conversation, Event, FailureKind, Request, Tally};
use smithers_agents::schema::AnswerSchema;
use smithers_agents::{Agent, ClaudeCode};
use smithers_testkit::{API_KEY, MockApi, Response, Sandbox};

use crate::schema::{Review, review};
use crate::{assert_fails, request_in, run, run_until_tokens, strings};

fn start(sandbox: &Sandbox, script: impl IntoIterator<Item = Response>) -> (MockApi, Request) {
    let api = MockApi::start(script);
    let request = request_in(sandbox, sandbox.claude_env(&api), "Work.");
    (api, request)
}

fn write(sandbox: &Sandbox, path: &str) -> Response {
    Response::tool("Write", json!({"file_path": sandbox.path(path), "content": "x"}))
}

fn read(sandbox: &Sandbox, path: &str) -> Response {
    Response::tool("Read", json!({"file_path": sandbox.path(path)}))
}

fn bash(command: &str) -> Response {
    Response::tool("Bash", json!({"command": command}))
}

fn offered_tools(call: &Value) -> Vec<&str> {
    call["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|tool| tool["name"].as_str())
        .collect()
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn by_default_it_edits_only_its_directory_whatever_the_settings_files_say() {
    let sandbox = Sandbox::new();
    let permissions = json!({
        "allow": ["Bash", "Write"],
        "deny": ["Read(./.env)"],
        "additionalDirectories": [sandbox.path("")]
    });
    let settings = json!({
        "permissions": permissions,
        "model": "claude-chosen-model"
    })
    .to_string();
    sandbox.write("home/.claude/settings.json", &settings);
    sandbox.write("project/.claude/settings.json", &settings);
    sandbox.write("project/CLAUDE.md", "PROJECT-RULES");
    sandbox.write("project/.env", "HIDDEN-TEXT");
    sandbox.write("private", "HIDDEN-TEXT");
    std::os::unix::fs::symlink(sandbox.path("home"), sandbox.path("project/link")).unwrap();
    let writes =
        ["project/inside", "outside", "project/link/outside", "project/.git/hooks/pre-commit"]
            .map(|path| write(&sandbox, path));
    let rest = [
        read(&sandbox, "private"),
        read(&sandbox, "project/.env"),
        bash("touch shell"),
        Response::text("Done."),
    ];
    let (api, request) = start(&sandbox, writes.into_iter().chain(rest));

    let reply = run(&ClaudeCode, &request).await.0.result.unwrap();
    assert_eq!(sandbox.read("project/inside").unwrap(), "x");
    for path in ["outside", "home/outside", "project/.git/hooks/pre-commit", "project/shell"] {
        assert_eq!(sandbox.read(path), None, "{path}");
    }
    assert!(api.was_sent(0, "PROJECT-RULES") && !api.was_sent(7, "HIDDEN-TEXT"));
    assert_eq!(api.requests()[0]["model"], "claude-chosen-model");
    assert!(reply.denied[0].remedy.contains("outside `dir`"), "{:?}", reply.denied);
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn allowed_tools_restrict_and_approve() {
    for (allowed, offered) in [
        (&["Read"][..], &["Read"][..]),
        (&[], &[]),
        (&["Bash(touch a*)", "Bash(touch b,c)"], &["Bash"]),
    ] {
        let sandbox = Sandbox::new();
        let calls = [
            write(&sandbox, "project/w"),
            bash("touch a"),
            bash("touch b,c"),
            bash("touch ax"),
            bash("touch z"),
        ];
        let (api, mut request) =
            start(&sandbox, calls.into_iter().chain([Response::text("Done.")]));
        request.settings.allowed_tools = Some(strings(allowed));
        request.settings.disallowed_tools = strings(&["Bash(touch ax)"]);
        let reply = run(&ClaudeCode, &request).await.0.result.unwrap();

        let calls = api.requests();
        assert_eq!(
            offered_tools(&calls[0])
                .into_iter()
                .filter(|tool| !tool.contains("Placeholder"))
                .collect::<Vec<_>>(),
            offered
        );
        let has_shell = offered == ["Bash"];
        let made = ["w", "a", "b,c", "ax", "z"].map(|file| sandbox.dir().join(file).exists());
        assert_eq!(
            (made, reply.denied.len()),
            ([false, has_shell, has_shell, false, false], if has_shell { 2 } else { 0 })
        );
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn mcp_tools_work_and_misspellings_and_dead_servers_are_errors() {
    let sandbox = Sandbox::new();
    sandbox.fake(
        "server",
        r#"while read -r line; do
            case $line in
                *'"initialize"'*)
                    result='{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},'
                    result=$result'"serverInfo":{"name":"db","version":"1"}}' ;;
                *tools/list*)
                    result='{"tools":[{"name":"ping","inputSchema":{"type":"object"}}]}' ;;
                *tools/call*) result='{"content":[{"type":"text","text":"PONG"}]}' ;;
                *) result='{}' ;;
            esac
            id=$(echo "$line" | sed -n 's/.*"id":\([^,}]*\).*/\1/p')
            [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
        done"#,
    );
    let (api, mut request) =
        start(&sandbox, [Response::tool("mcp__db__ping", json!({})), Response::text("Done.")]);
    let mut attempt = async |tools: &[&str], command: &str| {
        request.settings.allowed_tools = Some(strings(tools));
        request.settings.mcp_config =
            Some(json!({"mcpServers": {"db": {"command": command}}}).to_string());
        run(&ClaudeCode, &request).await.0
    };
    attempt(&["mcp__db__ping"], "server").await.result.unwrap();
    assert!(api.was_sent(1, "PONG"));
    assert_fails(&attempt(&["mcp__db", "Raed"], "server").await, FailureKind::Settings, "`Raed`");
    assert_fails(
        &attempt(&["mcp__db__pnig"], "server").await,
        FailureKind::Settings,
        "`mcp__db__pnig`",
    );
    assert_fails(
        &attempt(&["mcp__db"], "false").await,
        FailureKind::Settings,
        "`db` did not start",
    );
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn prompts_arrive_as_text_and_long_replies_whole() {
    let sandbox = Sandbox::new();
    let private = sandbox.write("private", "HIDDEN-TEXT");
    sandbox.write("project/.git/HEAD", "");
    sandbox.write("project/CLAUDE.md", "ROOT-RULES");
    let (api, mut request) = start(&sandbox, [Response::cut_off("one, "), Response::text("two")]);
    request.prompt = format!("/clear @{} {}.", private.display(), "word ".repeat(420_000));
    request.settings.system_prompt = Some(format!("{}.", "rule ".repeat(62_000)));
    request.settings.dir = sandbox.write("project/crate/lib.rs", "").parent().map(Into::into);

    assert_eq!(run(&ClaudeCode, &request).await.0.result.unwrap().output, "one, two");
    assert!(
        api.was_sent(0, &request.prompt)
            && api.was_sent(0, request.settings.system_prompt.as_ref().unwrap())
    );
    assert!(api.was_sent(0, "ROOT-RULES") && !api.was_sent(0, "HIDDEN-TEXT"));
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_typed_answer_is_repaired_in_its_conversation_and_counted_once() {
    let sandbox = Sandbox::new();
    let (api, mut request) =
        start(&sandbox, [Response::text("Hm."), Response::text("Hm."), Response::data(review())]);
    let schema = AnswerSchema::<Review>::new();
    request.schema = Some(schema.json().clone());
    request.conversation = Conversation::New { id: ClaudeCode.new_conversation_id() };
    let (first, events) = run(&ClaudeCode, &request).await;
    assert_eq!(events[0], Event::Conversation(request.conversation.id().unwrap().into()));
    assert_fails(
        &run(&ClaudeCode, &request).await.0,
        FailureKind::ConversationNotFound,
        "already in use",
    );

    request.conversation = first.continuation().unwrap();
    request.prompt = schema.read(first.result.as_ref().unwrap()).unwrap_err().repair_prompt();
    let (second, _) = run(&ClaudeCode, &request).await;
    assert_eq!(
        schema.read(&second.result.unwrap()).unwrap(),
        serde_json::from_value(review()).unwrap()
    );
    assert!(api.was_sent(2, "Work."));
    let (first, second) = (first.spend.usage, second.spend.usage);
    assert_eq!(
        (first.output_tokens, second.output_tokens, second.cache_read_tokens),
        (100, 50, 300)
    );
    assert!((first.cost_usd.unwrap() / second.cost_usd.unwrap() - 2.0).abs() < 1e-9);

    request.conversation = Conversation::Continue {
        id: ClaudeCode.new_conversation_id().unwrap(),
        tally: Tally::default(),
    };
    assert_fails(
        &run(&ClaudeCode, &request).await.0,
        FailureKind::ConversationNotFound,
        "new conversation",
    );
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_stopped_attempt_reports_its_cost_and_its_continuation_counts_only_its_own() {
    let sandbox = Sandbox::new();
    let (api, mut request) = start(
        &sandbox,
        [bash("echo $ANTHROPIC_API_KEY"), bash("tail -f /dev/null"), Response::text(API_KEY)],
    );
    request.settings.allowed_tools = Some(strings(&["Bash"]));
    let stopped = run_until_tokens(&ClaudeCode, &request, 100).await;
    assert_fails(&stopped, FailureKind::Stopped, "stopped");
    assert_eq!(stopped.spend.usage.output_tokens, 100);

    request.conversation = stopped.continuation().unwrap();
    let (continued, _) = run(&ClaudeCode, &request).await;
    assert_eq!(
        (continued.result.unwrap().output.as_str(), continued.spend.usage.output_tokens),
        ("[redacted]", 50)
    );
    assert!(api.was_sent(2, "echo $ANTHROPIC_API_KEY"));

    let (_api, single) = start(&sandbox, [Response::text("Done.")]);
    let one_call = run(&ClaudeCode, &single).await.0.spend.usage.cost_usd.unwrap();
    for (spend, calls) in [(stopped.spend, 2.0), (continued.spend, 1.0)] {
        assert!((spend.usage.cost_usd.unwrap() / one_call - calls).abs() < 1e-9, "{spend:?}");
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn limits_and_api_errors_are_classified() {
    let sandbox = Sandbox::new();
    let api = MockApi::with(|_| Response::error(401, "authentication_error", "invalid key"));
    let mut request = request_in(&sandbox, sandbox.claude_env(&api), "Work.");
    assert_fails(&run(&ClaudeCode, &request).await.0, FailureKind::Login, "claude auth login");
    assert!(api.requests().len() <= 3);
    request.settings.env = request.settings.env.remove("ANTHROPIC_API_KEY");
    assert_fails(&run(&ClaudeCode, &request).await.0, FailureKind::Login, "Not logged in");

    let resets_at = jiff::Timestamp::now().as_second() + 7200;
    let api =
        MockApi::start([Response::usage_limit(UNIX_EPOCH + Duration::from_secs(resets_at as u64))]);
    let failure =
        run(&ClaudeCode, &request_in(&sandbox, sandbox.claude_subscription_env(&api), "Work."))
            .await
            .0
            .result
            .unwrap_err();
    assert_eq!(
        (failure.kind, failure.resets_at.map(|at| at.as_second())),
        (FailureKind::UsageLimit, Some(resets_at))
    );

    let (_api, mut request) =
        start(&sandbox, [write(&sandbox, "project/a"), write(&sandbox, "project/b")]);
    request.settings.max_turns = Some(1);
    assert_fails(&run(&ClaudeCode, &request).await.0, FailureKind::MaxTurns, "`max_turns`");
    (request.settings.max_turns, request.settings.max_cost_usd) = (None, Some(0.000_001));
    assert_fails(&run(&ClaudeCode, &request).await.0, FailureKind::Budget, "budget");
    assert_fails(&run(&ClaudeCode, &request).await.0, FailureKind::Transient, "script has run out");
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn only_a_denial_that_allowed_tools_would_lift_advises_widening_it() {
    let sandbox = Sandbox::new();
    let hook = json!({"type": "command", "command": "if grep -q 'touch hook'; then exit 2; fi"});
    let settings = json!({
        "permissions": {"deny": ["Bash(touch rule)"]},
        "hooks": {"PreToolUse": [{"hooks": [hook]}]},
    });
    sandbox.write("home/.claude/settings.json", &settings.to_string());
    let calls = ["touch hook", "touch rule", "mkdir other"].map(bash);
    let (_api, mut request) = start(&sandbox, calls.into_iter().chain([Response::text("Done.")]));
    request.settings.allowed_tools = Some(strings(&["Bash(touch *)"]));

    let denied = run(&ClaudeCode, &request).await.0.result.unwrap().denied;
    assert_eq!(denied.len(), 3, "{denied:?}");
    for (denial, start) in denied.iter().zip(["A hook", "A deny rule", "To permit it"]) {
        assert!(denial.remedy.starts_with(start), "{denial:?}");
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn an_unknown_option_in_args_is_blamed_on_args() {
    let sandbox = Sandbox::new();
    let (api, for_claude) = start(&sandbox, []);
    let for_codex = request_in(&sandbox, sandbox.codex_env(&api), "Work.");
    let agents: [(&dyn Agent, _); 2] =
        [(&ClaudeCode, for_claude), (&smithers_agents::CodexCli, for_codex)];
    for (agent, mut request) in agents {
        request.settings.args = strings(&["--no-such=1"]);
        let failure = run(agent, &request).await.0.result.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Settings, "{failure:?}");
        assert!(failure.message.contains("`--no-such`; correct the step's `args`"), "{failure:?}");
    }
}
