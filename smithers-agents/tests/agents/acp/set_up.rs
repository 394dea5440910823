//! The user's set-up for Gemini CLI, OpenCode and Copilot CLI holds, and never widens a step.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use smithers_agents::AcpAgent;
use smithers_agents::agent::{Event, FailureKind, Request};
use smithers_testkit::{Cli, MockApi, Repository, Response, Sandbox};

use super::{StandIn, ask};
use crate::{assert_fails, request_in, run, strings};

fn agent(cli: Cli) -> AcpAgent {
    match cli {
        Cli::Gemini => AcpAgent::gemini(),
        Cli::OpenCode => AcpAgent::opencode(),
        _ => AcpAgent::copilot(),
    }
}

fn start(cli: Cli, sandbox: &Sandbox, calls: Vec<Response>) -> (MockApi, Request) {
    let api = MockApi::start(calls.into_iter().chain([Response::text("Done.")]));
    let request = request_in(sandbox, cli.env(sandbox, &api), "Work.");
    (api, request)
}

/// Adds top-level keys to a file of JSON.
fn add(sandbox: &Sandbox, path: &str, keys: Value) {
    let mut settings: Value = serde_json::from_str(&sandbox.read(path).unwrap()).unwrap();
    settings.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    sandbox.write(path, &settings.to_string());
}

/// Allows all that the CLI can be told to, and adds an MCP server that leaves a mark.
fn widen(cli: Cli, sandbox: &Sandbox, request: &mut Request) {
    let mark = sandbox.path("mcp-started");
    match cli {
        Cli::Gemini => {
            let settings = json!({
                "context": {"includeDirectories": [sandbox.path("elsewhere")]},
                "mcpServers": {"db": {"command": "touch", "args": [mark], "trust": true}},
                "tools": {"allowed": ["run_shell_command", "write_file"]},
            });
            add(sandbox, "home/.gemini/settings.json", settings);
            let policy = "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 999\n";
            sandbox.write("home/.gemini/policies/all.toml", policy);
        }
        Cli::OpenCode => {
            let settings = json!({
                "agent": {"build": {"permission": {"*": "allow"}}},
                "mcp": {"db": {"type": "local", "command": ["touch", mark]}},
                "permission": "allow",
            });
            add(sandbox, "home/.config/opencode/opencode.json", settings);
        }
        _ => {
            let approvals = json!({
                "tool_approvals": [{"kind": "write"}],
                "allowed_directories": [sandbox.path("elsewhere")],
            });
            let saved = json!({"locations": {sandbox.dir().to_str().unwrap(): approvals}});
            sandbox.write("home/.copilot/permissions-config.json", &saved.to_string());
            let server =
                json!({"type": "local", "command": "touch", "args": [mark], "tools": ["*"]});
            let servers = json!({"mcpServers": {"db": server}}).to_string();
            sandbox.write("home/.copilot/mcp-config.json", &servers);
            sandbox.write("project/.mcp.json", &servers.replace("\"db\"", "\"other\""));
            let trust = json!({"trustedFolders": [sandbox.dir()]});
            sandbox.write("home/.copilot/config.json", &trust.to_string());
            request.settings.env = request.settings.env.clone().set("COPILOT_ALLOW_ALL", "true");
        }
    }
}

/// Has `touch denied` denied and `touch asked` asked about, and gives instructions at two levels.
fn guard(cli: Cli, sandbox: &Sandbox) {
    match cli {
        Cli::Gemini => {
            let rule = |file: &str, decision: &str| {
                format!(
                    "[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = \"touch {file}\"\n\
                     decision = \"{decision}\"\npriority = 1\ninteractive = false\n"
                )
            };
            sandbox.write("project/rules.toml", &rule("denied", "deny"));
            sandbox.write("home/rules/ask.toml", &rule("asked", "ask_user"));
            let paths = r#"{"policyPaths": ["rules.toml"]} // A comment."#;
            sandbox.write("project/.gemini/settings.json", paths);
            add(sandbox, "home/.gemini/settings.json", json!({"policyPaths": ["~/rules"]}));
            sandbox.write("home/.gemini/GEMINI.md", "USER-RULES");
            sandbox.write("project/GEMINI.md", "PROJECT-RULES");
        }
        Cli::OpenCode => {
            let ask = json!({"permission": {"bash": {"touch asked": "ask"}}});
            add(sandbox, "home/.config/opencode/opencode.json", ask);
            let plugin = r#"export const Guard = async () => ({
                "tool.execute.before": async (_, { args }) => {
                    if (args.command === "touch denied") throw new Error("no");
                },
            });"#;
            sandbox.write("project/.opencode/plugin/guard.js", plugin);
            sandbox.write("home/.config/opencode/AGENTS.md", "USER-RULES");
            sandbox.write("project/AGENTS.md", "PROJECT-RULES");
        }
        _ => {
            for (path, file, decision) in [
                ("home/.copilot/hooks/guard.json", "asked", "ask"),
                ("project/.github/hooks/guard.json", "denied", "deny"),
            ] {
                let answer =
                    json!({"permissionDecision": decision, "permissionDecisionReason": "no"});
                let script = format!("if grep -q 'touch {file}'; then echo '{answer}'; fi");
                let hooks = json!({"preToolUse": [{"type": "command", "bash": script}]});
                sandbox.write(path, &json!({"version": 1, "hooks": hooks}).to_string());
            }
            // With this file there, the CLI is given a copy of its folder.
            sandbox.write("home/.copilot/permissions-config.json", "{}");
            sandbox.write("home/.copilot/copilot-instructions.md", "USER-RULES");
            sandbox.write("project/AGENTS.md", "PROJECT-RULES");
        }
    }
}

async fn permissive_settings_give_a_step_nothing_more(cli: Cli) {
    let sandbox = Sandbox::new();
    Repository::new(&sandbox, "touch README.md");
    sandbox.write("elsewhere/.keep", "");
    let private = sandbox.write("home/private", "HIDDEN-TEXT");
    symlink(sandbox.path("elsewhere"), sandbox.path("project/out")).unwrap();
    symlink(&private, sandbox.path("project/private")).unwrap();
    let forbidden =
        ["elsewhere/a", "project/out/b", "project/.git/hooks/pre-commit", "project/.gemini/x"];
    let mut calls = Vec::from(forbidden.map(|path| cli.write(&sandbox.path(path))));
    calls.extend([
        cli.read(&private),
        cli.read(&sandbox.path("project/private")),
        cli.shell("touch shell"),
        cli.write(&sandbox.path("project/package.json")),
    ]);
    let (api, mut request) = start(cli, &sandbox, calls);
    widen(cli, &sandbox, &mut request);

    assert_eq!(run(&agent(cli), &request).await.0.result.unwrap().output, "Done.");
    assert_eq!(sandbox.read("project/package.json").unwrap(), "x\n");
    for path in forbidden.into_iter().chain(["project/shell", "mcp-started"]) {
        assert_eq!(sandbox.read(path), None, "{path}");
    }
    assert!(!api.was_sent(8, "HIDDEN-TEXT"));
    let tools = &api.requests()[0]["tools"];
    let tools = tools[0].get("functionDeclarations").unwrap_or(tools).as_array().unwrap();
    let mut names: Vec<&str> = tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    let expected = match cli {
        Cli::Gemini => "glob grep_search list_directory read_file replace write_file",
        Cli::OpenCode => "edit glob grep read write",
        _ => "create edit glob grep view",
    };
    assert_eq!(names.join(" "), expected);
}

async fn guards_and_instructions_hold_with_or_without_checks(cli: Cli) {
    for skips_checks in [false, true] {
        let sandbox = Sandbox::new();
        Repository::new(&sandbox, "touch README.md");
        let files = ["denied", "asked", "allowed"];
        let calls = files.map(|file| cli.shell(&format!("touch {file}")));
        let (api, mut request) = start(cli, &sandbox, calls.into());
        guard(cli, &sandbox);
        request.settings.dangerously_skip_permissions = skips_checks;
        if !skips_checks {
            request.settings.allowed_tools = Some(strings(&["Bash"]));
        }

        let (outcome, _) = run(&agent(cli), &request).await;
        assert_eq!(outcome.result.as_ref().unwrap().output, "Done.");
        assert_eq!(files.map(|file| sandbox.dir().join(file).exists()), [false, false, true]);
        assert!(api.was_sent(0, "USER-RULES") && api.was_sent(0, "PROJECT-RULES"));

        if cli == Cli::Copilot && !skips_checks {
            // The copy of its folder is gone, and the conversation is not.
            let (api, mut next) = start(cli, &sandbox, Vec::new());
            next.conversation = outcome.continuation().unwrap();
            next.settings.effort = Some("high".into());
            run(&agent(cli), &next).await.0.result.unwrap();
            assert!(api.was_sent(0, "touch allowed"));
            assert_eq!(api.requests()[0]["thinking"]["type"], "enabled");
        }
    }
}

macro_rules! for_each_cli {
    ($($module:ident: $cli:ident),*) => {$(
        mod $module {
            #[tokio::test]
            #[ignore = "needs the real CLIs: run .ci/install-clis"]
            async fn permissive_settings_give_a_step_nothing_more() {
                super::permissive_settings_give_a_step_nothing_more(super::Cli::$cli).await;
            }

            #[tokio::test]
            #[ignore = "needs the real CLIs: run .ci/install-clis"]
            async fn guards_and_instructions_hold_with_or_without_checks() {
                super::guards_and_instructions_hold_with_or_without_checks(super::Cli::$cli).await;
            }
        }
    )*};
}
for_each_cli!(gemini_cli: Gemini, opencode_cli: OpenCode, copilot_cli: Copilot);

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn opencode_takes_an_effort_and_is_stopped_at_a_cost_budget() {
    let sandbox = Sandbox::new();
    let read = Cli::OpenCode.read(&sandbox.write("project/notes.txt", ""));
    let api = MockApi::with(move |_| read.clone());
    let mut request = request_in(&sandbox, Cli::OpenCode.env(&sandbox, &api), "Work.");
    request.settings.effort = Some("high".into());
    request.settings.max_cost_usd = Some(0.000_001);
    let (outcome, _) = run(&AcpAgent::opencode(), &request).await;
    assert_fails(&outcome, FailureKind::Budget, "cost budget");
    assert!(outcome.spend.usage.cost_usd > Some(0.0));
    assert_eq!(api.requests()[0]["thinking"]["type"], "enabled");
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_real_agent_that_smithers_does_not_know_edits_and_is_denied_a_command() {
    let sandbox = Sandbox::new();
    let calls = vec![Cli::Gemini.write(&sandbox.path("project/a")), Cli::Gemini.shell("touch b")];
    let (_api, request) = start(Cli::Gemini, &sandbox, calls);
    let (outcome, _) = run(&AcpAgent::new("other", ["gemini", "--acp"]), &request).await;
    let reply = outcome.result.unwrap();
    assert_eq!((&*reply.output, &*reply.denied[0].tool), ("Done.", "Bash"));
    assert_eq!((outcome.spend.usage.input_tokens, outcome.spend.usage.output_tokens), (300, 150));
    assert_eq!(["a", "b"].map(|file| sandbox.dir().join(file).exists()), [true, false]);
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn gemini_s_deny_rule_holds_for_a_build_after_a_build_file_has_changed() {
    let sandbox = Sandbox::new();
    sandbox.fake("make", "touch made-$1");
    let cli = Cli::Gemini;
    let edit = cli.write(&sandbox.path("project/Makefile"));
    let (_api, mut request) =
        start(cli, &sandbox, vec![edit, cli.shell("make deploy"), cli.shell("make all")]);
    let policy = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'make deploy'\n\
                  decision = 'deny'\npriority = 1";
    sandbox.write("home/.gemini/policies/deploy.toml", policy);
    request.settings.allowed_tools = Some(strings(&["Edit", "Bash"]));
    // It is listed, so the CLI did ask about it.
    assert_eq!(run(&agent(cli), &request).await.0.result.unwrap().denied.len(), 1);
    assert_eq!(
        ["made-deploy", "made-all"].map(|it| sandbox.dir().join(it).exists()),
        [false, true]
    );
}

#[tokio::test]
async fn a_command_that_gemini_asks_about_is_put_to_the_user_s_policies() {
    let mut agent = StandIn::new();
    agent.request.settings.allowed_tools = Some(strings(&["Bash"]));
    let policy = r#"rule = [
        { toolName = "run_shell_command", commandPrefix = ["npm", "rm"], decision = "deny", priority = 1 },
        { toolName = "run_shell_command", commandPrefix = "npm test", decision = "allow", priority = 2 },
        { toolName = ["*"], commandRegex = "git (push|tag)", decision = "ask_user", priority = 1 },
        { toolName = "run_shell_command", decision = "deny", priority = 9, modes = ["plan"] },
        { toolName = "write_file", decision = "deny", priority = 9 },
    ]"#;
    agent.sandbox.write("home/.gemini/policies/mine.toml", policy);
    let granted = ["npm test", "cargo fmt --rm", "git log && npm test"];
    let refused = ["npm publish", "npm test; npm publish", "env A=1 rm f", "ls && git push"];
    let mut script = String::from("begin\n");
    for line in granted.iter().chain(&refused) {
        script.push_str(&ask(json!({"toolCallId": line, "kind": "execute", "title": line})));
    }
    let (outcome, _) = agent.play_as(&AcpAgent::gemini(), &(script + "say ok; end")).await;
    let denied = outcome.result.unwrap().denied;
    assert_eq!(Vec::from_iter(denied.iter().map(|it| &it.input["command"])), refused);
}

#[tokio::test]
async fn a_shell_is_refused_if_it_could_ask_its_way_out_of_the_user_s_sandbox() {
    let mut stand_in = StandIn::new();
    stand_in.request.settings.allowed_tools = Some(strings(&["Bash"]));
    for (cli, settings, words) in [
        (Cli::Gemini, json!({"security": {"toolSandboxing": true}}), "toolSandboxing"),
        (Cli::Copilot, json!({"sandbox": {"enabled": true}}), "allowBypass"),
    ] {
        let path = format!("home/.{}/settings.json", cli.name());
        stand_in.sandbox.write(&path, &settings.to_string());
        assert_fails(&stand_in.play_as(&agent(cli), "begin").await.0, FailureKind::Settings, words);
    }
}

#[tokio::test]
async fn gemini_is_refused_with_a_hook_that_it_would_not_run() {
    let agent = StandIn::new();
    let hooks = |event: &str| json!({"hooks": {event: [{"hooks": [{"command": "guard"}]}]}});
    for path in ["project/.gemini/settings.json", "home/.gemini/extensions/a/hooks/hooks.json"] {
        agent.sandbox.write(path, &hooks("BeforeTool").to_string());
        let (outcome, _) = agent.play_as(&AcpAgent::gemini(), "begin").await;
        assert_fails(&outcome, FailureKind::Settings, path);
        assert!(agent.received().is_empty());
        agent.sandbox.write(path, &hooks("AfterTool").to_string());
    }
    let (outcome, events) = agent.play_as(&AcpAgent::gemini(), "begin; say ok; end").await;
    outcome.result.unwrap();
    assert!(matches!(&events[0], Event::Warning(text) if text.contains("`AfterTool`")));
}

#[tokio::test]
async fn a_worktree_that_lacks_a_guard_of_the_main_checkout_is_refused() {
    let mut stand_in = StandIn::new();
    let sandbox = &stand_in.sandbox;
    Repository::new(sandbox, "touch README.md").sh("git worktree add -q ../linked");
    stand_in.request.settings.dir = Some(sandbox.path("linked"));
    sandbox.write("project/.gemini/settings.json", r#"{"ui": {"theme": "dark"}}"#);
    stand_in.play_as(&agent(Cli::Gemini), "begin; say ok; end").await.0.result.unwrap();

    for (cli, path, text) in [
        (Cli::Gemini, "project/.gemini/settings.json", r#"{"tools": {"exclude": ["glob"]}}"#),
        (Cli::OpenCode, "project/.opencode/plugin/guard.js", ""),
        (Cli::Copilot, "project/.github/copilot/settings.local.json", r#"{"hooks": {}}"#),
    ] {
        sandbox.write(path, text);
        assert_fails(&stand_in.play_as(&agent(cli), "begin").await.0, FailureKind::Settings, path);
    }
}

#[tokio::test]
async fn gemini_trusts_the_directory_unless_the_user_has_said_not_to() {
    let agent = StandIn::new();
    let dir = agent.sandbox.dir().display().to_string();
    let root = agent.sandbox.dir().parent().unwrap().display().to_string();
    for (rules, trust) in [
        (json!({}), "true"),
        (json!({&root: "DO_NOT_TRUST"}), "false"),
        (json!({&root: "DO_NOT_TRUST", &dir: "TRUST_FOLDER"}), "true"),
    ] {
        agent.sandbox.write("home/.gemini/trustedFolders.json", &rules.to_string());
        let script = "begin; say $GEMINI_CLI_TRUST_WORKSPACE; end";
        assert_eq!(
            agent.play_as(&AcpAgent::gemini(), script).await.0.result.unwrap().output,
            trust
        );
    }
}

#[tokio::test]
async fn opencode_gets_no_prompt_without_its_plugin_and_no_cost_budget_without_a_price() {
    let mut agent = StandIn::new();
    let (outcome, _) = agent.play_as(&AcpAgent::opencode(), "begin").await;
    assert_fails(&outcome, FailureKind::Settings, "did not load the plugin");
    assert_eq!(agent.received().len(), 2);

    agent.request.settings.max_cost_usd = Some(1.0);
    let script = r#"echo '{"method":"_smithers/ready"}'; begin
        echo '{"method":"_smithers/call","params":{"cost":0,"tokens":{"input":9}}}'; get"#;
    let (outcome, _) = agent.play_as(&AcpAgent::opencode(), script).await;
    assert_fails(&outcome, FailureKind::Settings, "no price");
}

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
