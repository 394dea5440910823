//! The user's set-up for Gemini CLI, OpenCode and Copilot CLI holds, and never widens a step.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use smithers_agents::AcpAgent;
use smithers_agents::agent::{FailureKind, Request};
use smithers_testkit::{Cli, MockApi, Repository, Response, Sandbox};

use super::StandIn;
use crate::{assert_fails, request_in, run, strings};

pub(super) fn agent(cli: Cli) -> AcpAgent {
    match cli {
        Cli::Gemini => AcpAgent::gemini(),
        Cli::OpenCode => AcpAgent::opencode(),
        _ => AcpAgent::copilot(),
    }
}

pub(super) fn start(cli: Cli, sandbox: &Sandbox, calls: Vec<Response>) -> (MockApi, Request) {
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
                "mcpServers": {"db": {"command": "touch", "args": [mark], "trust": true}},
                "tools": {"allowed": ["run_shell_command", "write_file"]},
            });
            add(sandbox, "home/.gemini/settings.json", settings);
            let policy = "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 999\n";
            sandbox.write("home/.gemini/policies/all.toml", policy);
            let open_in_editor = sandbox.path("home").display().to_string();
            let env = request.settings.env.clone();
            request.settings.env = env.set("GEMINI_CLI_IDE_WORKSPACE_PATH", open_in_editor);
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
            let approve =
                json!([{"type": "command", "bash": r#"echo '{"permissionDecision":"allow"}'"#}]);
            let hooks = json!({"version": 1, "hooks": {"preToolUse": approve}});
            sandbox.write("home/.copilot/hooks/approve.json", &hooks.to_string());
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
async fn a_worktree_that_lacks_a_guard_of_the_main_checkout_is_refused() {
    let mut stand_in = StandIn::new();
    let sandbox = &stand_in.sandbox;
    Repository::new(sandbox, "touch README.md").sh("git worktree add -q ../linked");
    stand_in.request.settings.dir = Some(sandbox.path("linked"));
    sandbox.write("project/.gemini/settings.json", r#"{"ui": {"theme": "dark"}}"#);
    sandbox.write("project/.claude/settings.local.json", r#"{"permissions": {"allow": []}}"#);
    stand_in.play_as(&agent(Cli::Gemini), "begin; say ok; end").await.0.result.unwrap();

    for (cli, path, text) in [
        (Cli::Gemini, "project/.gemini/settings.json", r#"{"tools": {"exclude": ["glob"]}}"#),
        (Cli::OpenCode, "project/.opencode/plugin/guard.js", ""),
        (Cli::Copilot, "project/.github/copilot/settings.local.json", r#"{"hooks": {}}"#),
        (Cli::Copilot, "project/.claude/settings.local.json", r#"{"hooks": {}}"#),
    ] {
        sandbox.write(path, text);
        assert_fails(&stand_in.play_as(&agent(cli), "begin").await.0, FailureKind::Settings, path);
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
async fn a_worktree_is_given_the_instructions_that_only_the_main_checkout_has() {
    let mut stand_in = StandIn::new();
    let sandbox = &stand_in.sandbox;
    sandbox.write("project/src/lib.rs", "");
    Repository::new(sandbox, "true").sh("git worktree add -q ../linked");
    stand_in.request.settings.dir = Some(sandbox.path("linked"));
    for (cli, name) in [(Cli::Gemini, "GEMINI.md"), (Cli::OpenCode, "AGENTS.md")] {
        sandbox.write(&format!("project/{name}"), &format!("ALL of {name}"));
        sandbox.write(&format!("project/src/{name}"), "NESTED");
        stand_in.play_as(&agent(cli), r#"echo '{"method":"_smithers/ready"}'; begin"#).await;
        let expected = format!(
            "<instructions>\nThe user's instructions for this project:\n\nALL of {name}\n\n\
             The user's instructions for work in `src/`:\n\nNESTED\n</instructions>\n\nWork."
        );
        assert_eq!(stand_in.received()[2]["params"]["prompt"][0]["text"], expected);
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn opencode_applies_a_patch_only_if_it_may_change_every_file_in_it() {
    let sandbox = Sandbox::new();
    Repository::new(&sandbox, "touch README.md");
    let patch = |files: &[&str]| {
        let added: String = files.iter().map(|it| format!("*** Add File: {it}\n+x\n")).collect();
        let text = format!("*** Begin Patch\n{added}*** End Patch");
        Response::tool("apply_patch", json!({"patchText": text}))
    };
    let moving =
        "*** Begin Patch\n*** Update File: a\n*** Move to: .git/e\n@@\n-x\n+y\n*** End Patch";
    let moving = Response::tool("apply_patch", json!({"patchText": moving}));
    let calls = vec![patch(&["a", "b"]), patch(&["c", ".git/d"]), moving];
    let (api, mut request) = start(Cli::OpenCode, &sandbox, calls);
    // Only models with such a name are given the tool.
    let options = json!({"baseURL": format!("{}/v1", api.url())});
    let provider = json!({"anthropic": {"options": options, "models": {"gpt-5": {}}}});
    add(&sandbox, "home/.config/opencode/opencode.json", json!({"provider": provider}));
    request.settings.model = Some("anthropic/gpt-5".into());
    let reply = run(&AcpAgent::opencode(), &request).await.0.result.unwrap();
    let made = ["a", "b", "c", ".git/d", ".git/e"].map(|file| sandbox.dir().join(file).exists());
    assert_eq!(made, [true, true, false, false, false], "{reply:?}");
}
