//! What is particular to Gemini CLI: its policies, settings and log.

use serde_json::json;
use smithers_agents::AcpAgent;
use smithers_agents::agent::{Event, FailureKind};
use smithers_testkit::{Cli, Sandbox};

use super::set_up::{agent, start};
use super::{StandIn, ask};
use crate::{assert_fails, run, strings};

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
async fn gemini_is_refused_if_its_settings_include_a_folder_outside_the_step() {
    let mut agent = StandIn::new();
    agent.sandbox.write("project/docs/index", "");
    let play = async |agent: &StandIn, folder: &str| {
        let settings = json!({"context": {"includeDirectories": [folder]}});
        agent.sandbox.write("home/.gemini/settings.json", &settings.to_string());
        agent.play_as(&AcpAgent::gemini(), "begin; say ok; end").await.0
    };
    for outside in ["..", "~", "$HOME", "$SET_IN_A_DOT_ENV_FILE/docs"] {
        assert_fails(&play(&agent, outside).await, FailureKind::Settings, "includeDirectories");
        assert!(agent.received().is_empty());
    }
    for harmless in ["docs", "~/missing"] {
        play(&agent, harmless).await.result.unwrap();
    }
    agent.request.settings.dangerously_skip_permissions = true;
    play(&agent, "..").await.result.unwrap();
}

#[tokio::test]
async fn a_policy_whose_path_has_a_variable_holds_or_the_step_is_refused() {
    let mut agent = StandIn::new();
    let settings = &mut agent.request.settings;
    settings.allowed_tools = Some(strings(&["Bash"]));
    settings.env = settings.env.clone().set("TEAM", "team");
    let policy = "[[rule]]\ntoolName = 'run_shell_command'\ndecision = 'deny'\npriority = 1";
    agent.sandbox.write("home/team/rules.toml", policy);
    let call = ask(json!({"toolCallId": "1", "kind": "execute", "title": "make"}));
    let play = async |path: &str| {
        let settings = json!({"policyPaths": [path]});
        agent.sandbox.write("home/.gemini/settings.json", &settings.to_string());
        agent.play_as(&AcpAgent::gemini(), &format!("begin\n{call}say ok; end")).await.0
    };
    for path in ["~/$TEAM", "${HOME}/$TEAM/rules.toml", "$HOME/${UNSET:-team}"] {
        assert_eq!(play(path).await.result.unwrap().denied.len(), 1, "{path}");
    }
    assert_fails(&play("~/$UNSET").await, FailureKind::Settings, "`~/$UNSET`");
}

#[tokio::test]
async fn gemini_s_tokens_are_counted_once_with_or_without_a_log() {
    let end = r#"say ok; end end_turn ',"usage":{"inputTokens":7,"outputTokens":3}'"#;
    let log = r#"mkdir -p ~/.gemini/tmp/p/chats
        echo '{"id":"m","tokens":{"input":7,"output":3}}' >~/.gemini/tmp/p/chats/a-s1.jsonl"#;
    for log in ["true", log] {
        let script = format!("begin; {log}; {end}");
        let (outcome, _) = StandIn::new().play_as(&AcpAgent::gemini(), &script).await;
        assert_eq!(outcome.spend.usage.tokens(), 10, "{log}");
    }
}
