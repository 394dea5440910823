//! What needs no real CLI: refusals, accounts, credentials and what a CLI is given.

use serde_json::json;
use smithers_agents::agent::{Request, Settings};
use smithers_agents::git::Worktree;
use smithers_agents::*;
use smithers_core::*;
use smithers_testkit::{Repository, Sandbox};

use crate::steps::{Trial, cause, only};
use crate::{assert_fails, request_in, run, strings};

#[test]
fn a_rule_that_would_restrict_nothing_is_refused_and_so_is_an_unknown_effort() {
    let refusal = |change: &dyn Fn(&mut Settings)| {
        let mut request = Request::new("Work.");
        change(&mut request.settings);
        ClaudeCode.check(&request).unwrap_err().message
    };
    for rule in ["Read(docs/**)", "Grep(docs/**)", "Agent(reviewer)", "Skill(tidy)"] {
        let message = refusal(&|settings| settings.allowed_tools = Some(strings(&[rule])));
        assert!(message.contains(&format!("`{rule}` would restrict nothing")), "{message}");
    }
    let message = refusal(&|settings| settings.disallowed_tools = strings(&["Grep(keys/**)"]));
    assert!(message.contains("disallow `Read(keys/**)`"), "{message}");
    assert!(refusal(&|settings| settings.effort = Some("hihg".into())).contains("`hihg`"));
}

#[tokio::test]
async fn a_cli_that_takes_allow_rules_from_settings_is_stopped() {
    let trial = Trial::new().await;
    let rule = json!({"behavior": "allow", "source": "userSettings", "rule": "Bash(rm *)"});
    let state = json!({"response": {"state": {"rules": [rule]}}});
    let answer = json!({"type": "control_response", "response": state});
    let env = trial.fake_claude(&format!("echo '{answer}'; result done"));
    let agent = claude().env(env);
    trial.ask(agent.clone().allowed_tools(["Bash"])).await;
    let workflow = workflow! { <Ask agent={agent} allowed_tools={["Bash(ls *)"]}>"Work."</Ask> };
    assert!(cause(trial.runner().run(workflow).await).message.contains("`Bash(rm *)`"));
}

#[tokio::test]
async fn a_settings_file_that_cannot_be_read_is_named_with_the_cause() {
    let utf16: Vec<u8> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&dyn Agent, &str, &[u8], &str); 4] = [
        (&ClaudeCode, "project/.claude/settings.json", b"{\"model\": \"x\",}", "trailing comma"),
        (&ClaudeCode, "home/.claude/settings.json", &utf16, "UTF-16"),
        (&CodexCli, "home/.codex/config.toml", b"model = \"x\"\r\nkey = HIDDEN", "at line 2"),
        (&CodexCli, "home/.codex/config.toml", &utf16, "UTF-16"),
    ];
    for (agent, path, contents, words) in cases {
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.write(path, ""), contents).unwrap();
        let (outcome, _) = run(agent, &request_in(&sandbox, sandbox.env(), "Work.")).await;
        assert_fails(&outcome, AgentFailureKind::Settings, words);
        let message = outcome.result.unwrap_err().message;
        assert!(message.contains(path) && !message.contains("HIDDEN"), "{message}");
    }
}

#[tokio::test]
async fn a_guard_whose_script_the_worktree_lacks_is_refused() {
    let trial = Trial::new().await;
    let hook = json!([{"hooks": [{"type": "command", "command": "sh scripts/guard.sh"}]}]);
    let settings = json!({"hooks": {"PreToolUse": hook}}).to_string();
    trial.sandbox.write("project/.claude/settings.json", &settings);
    Repository::new(&trial.sandbox, "true");
    trial.sandbox.write("project/scripts/guard.sh", "exit 2");
    let env = trial.fake_claude("result done");
    let workflow =
        workflow! { <Worktree branch="work"> <Claude env={env}>"Work."</Claude> </Worktree> };
    let failure = cause(trial.runner().run(workflow).await);
    assert!(failure.message.contains("commit `scripts/guard.sh`"), "{failure}");
}

#[tokio::test]
async fn a_worktree_is_given_the_uncommitted_instructions_of_folders_below_the_step() {
    let sandbox = Sandbox::new();
    for path in ["project/src/parser/lib.rs", "project/docs/CLAUDE.md", "project/docs/AGENTS.md"] {
        sandbox.write(path, "COMMITTED");
    }
    Repository::new(&sandbox, "true").sh("git worktree add -q ../linked");
    sandbox.write("project/src/parser/CLAUDE.local.md", "PARSER-RULES");
    sandbox.write("project/src/parser/AGENTS.md", "PARSER-RULES");
    sandbox.write("project/scratch/AGENTS.md", "NOT-IN-THE-WORKTREE");
    sandbox.fake(
        "claude",
        r#"for arg; do case $arg in --append-*) cp "${arg#*=}" ../told; esac; done"#,
    );
    sandbox
        .fake("codex", r#"test "$1" = mcp && exec echo []; cat ~/.codex/*.config.toml >../told"#);
    let mut request = request_in(&sandbox, sandbox.env(), "Work.");
    request.settings.dir = Some(sandbox.path("linked"));
    for agent in [&ClaudeCode as &dyn Agent, &CodexCli] {
        sandbox.write("told", "");
        run(agent, &request).await;
        let told = sandbox.read("told").unwrap().replace("\\n", "\n");
        assert!(told.contains("for work in `src/parser/`:\n\nPARSER-RULES"), "{told}");
        assert_eq!(told.matches("The user's instructions").count(), 1, "{told}");
    }
}

#[tokio::test]
async fn codex_is_refused_without_its_sandbox_if_the_users_profile_denies_a_path() {
    let sandbox = Sandbox::new();
    let config = r#"default_permissions = "mine"
        permissions.mine = { extends = ":workspace", filesystem = { "~/private" = "deny" } }"#;
    sandbox.write("home/.codex/config.toml", config);
    sandbox.fake("codex", r#"echo '{"type":"turn.completed"}'"#);
    let mut request = request_in(&sandbox, sandbox.env(), "Work.");
    request.settings.dangerously_skip_permissions = true;
    assert_fails(&run(&CodexCli, &request).await.0, AgentFailureKind::Settings, "profile denies");
    request.settings.isolated = true;
    run(&CodexCli, &request).await.0.result.unwrap();
}

#[tokio::test]
async fn a_plugin_of_codex_is_named_and_its_guard_is_refused() {
    let trial = Trial::new().await;
    trial
        .sandbox
        .fake("codex", r#"test "$1" = mcp && exec echo []; echo '{"type":"turn.completed"}'"#);
    let agent = codex().env(only(trial.sandbox.env()));
    let plugin = "plugins.\"lint@team\".enabled = true\n";
    trial.sandbox.write("home/.codex/config.toml", plugin);
    let workflow =
        |agent: ConfiguredAgent| workflow! { for _n in 0..2 { <Ask agent={agent}>"Work."</Ask> } };
    trial.runner().run(workflow(agent.clone())).await.unwrap();
    assert_eq!(trial.notices("the plugin `lint@team`"), 1);

    let hook = "hooks.state.\"lint@team:hooks/hooks.json:pre_tool_use:0:0\".trusted_hash = \"1\"";
    trial.sandbox.write("home/.codex/config.toml", &format!("{plugin}{hook}"));
    assert!(cause(trial.runner().run(workflow(agent)).await).message.contains("PreToolUse hook"));
}

#[tokio::test]
async fn program_and_args_reach_the_cli() {
    let trial = Trial::new().await;
    let env = trial
        .fake_claude(r#"for last; do before=$after; after=$last; done; result "$before $after""#);
    let program = trial.sandbox.path("elsewhere");
    std::fs::rename(trial.sandbox.path("bin/claude"), &program).unwrap();
    let agent = claude().env(env).args(["--one"]).args(["two words"]);
    assert_eq!(trial.ask(agent.clone().program(program)).await.output, "--one two words");

    let workflow = workflow! { <Ask agent={agent} program="missing">"Work."</Ask> };
    assert!(cause(trial.runner().run(workflow).await).message.contains("the step's `program`"));
}

#[test]
fn a_key_that_another_provider_makes_unused_is_not_said_to_be_billed() {
    let sandbox = Sandbox::new();
    let mut settings = request_in(&sandbox, sandbox.env(), "Work.").settings;
    settings.env = settings.env.set("ANTHROPIC_API_KEY", "key").set("CODEX_API_KEY", "key");
    let notices = || {
        [ClaudeCode.account(&settings), CodexCli.account(&settings)].map(|it| it.notice.is_some())
    };
    assert_eq!(notices(), [true, true]);
    sandbox.write("project/.claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#);
    sandbox.write("home/.codex/config.toml", "model_provider = \"ollama\"");
    assert_eq!(notices(), [false, false]);
}

#[tokio::test]
async fn every_credential_of_the_vendors_is_withheld_from_commands() {
    const NAME: &str = "every_credential_of_the_vendors_is_withheld_from_commands";
    const VALUE: &str = "k3y-0123456789-abcdef";
    let variables = [
        "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
        "CLAUDE_CODE_OAUTH_REFRESH_TOKEN",
        "ANTHROPIC_CUSTOM_HEADERS",
        "TEAM_GATEWAY",
    ];
    // The variables must be inherited, so the test runs itself again with them.
    if std::env::var("TEAM_GATEWAY").is_err() {
        let sandbox = Sandbox::new();
        let config = "model_provider = \"team\"\nmodel_providers.team.env_key = \"TEAM_GATEWAY\"";
        sandbox.write("home/.codex/config.toml", config);
        sandbox.fake(
            "codex",
            r#"test "$1" = mcp && exec echo []; test -n "$TEAM_GATEWAY" && echo '{"type":"turn.completed"}'"#,
        );
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        test.arg(NAME).current_dir(sandbox.dir()).env_clear().envs(sandbox.env());
        let run = test.envs(variables.map(|name| (name, VALUE))).output().unwrap();
        assert!(String::from_utf8_lossy(&run.stdout).contains("1 passed"), "{run:?}");
        return;
    }
    for runner in [Agents::new().runner(), Runner::new()] {
        let workflow = workflow! {
            let listing = <Command run="env" />;
            assert!(!variables.iter().any(|name| listing.output.contains(name)), "{listing:?}");
            <Codex>"Work."</Codex>
        };
        runner.run(workflow).await.unwrap();
    }
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Review {
    reasoning: String,
    notes: Option<Vec<Note>>,
    approved: bool,
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Note {
    why: String,
    fix: String,
}

#[tokio::test]
async fn an_answers_fields_are_asked_for_in_their_declared_order() {
    let sandbox = Sandbox::new();
    sandbox.fake("claude", r#"printf '%s\n' "$@" | grep ^--json-schema= >schema"#);
    sandbox.fake(
        "codex",
        r#"test "$1" = mcp && exec echo []
        for arg; do case $arg in --output-schema=*) cp "${arg#*=}" schema; esac; done"#,
    );
    let mut request = request_in(&sandbox, sandbox.env(), "Work.");
    request.schema = Some(schema::AnswerSchema::<Review>::new().json().clone());
    let mut texts = vec![request.schema_text().unwrap()];
    for agent in [&ClaudeCode as &dyn Agent, &CodexCli] {
        run(agent, &request).await;
        texts.push(sandbox.read("project/schema").unwrap());
    }
    for text in texts {
        let fields = ["reasoning", "notes", "why", "fix", "approved"];
        let places = fields.map(|name| text.find(&format!("\"{name}\":")).unwrap());
        assert!(places.is_sorted() && !text.contains("propertyOrdering"), "{text}");
    }
}
