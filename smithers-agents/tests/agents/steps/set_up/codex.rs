//! Codex's configuration, rules, hooks and instructions.

use serde_json::json;
use smithers_agents::git::Worktree;
use smithers_agents::*;
use smithers_core::*;
use smithers_testkit::{MockApi, Repository, Response, Variables};

use super::{calling, saved_on_windows, sent};
use crate::steps::{Trial, cause, only};

/// The user would have approved their hooks in Codex's own interface.
const TRUST_HOOKS: &str = "--dangerously-bypass-hook-trust";
const RULES: &str = r#"
prefix_rule(pattern = ["touch", "forbidden"], decision = "forbidden")
prefix_rule(pattern = ["touch", "asked"], decision = "prompt")
prefix_rule(pattern = ["touch", "../home/by-rule"], decision = "allow")
"#;

pub(super) fn shell(command: &str) -> Response {
    Response::tool("exec_command", json!({"cmd": command}))
}

fn hooks(event: &str, command: &str) -> String {
    json!({"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}).to_string()
}

impl Trial {
    /// Puts `config` at the top of the user's configuration, and has them trust the project.
    fn codex_env(&self, api: &MockApi, config: &str) -> Variables {
        let env = self.sandbox.codex_env(api);
        let path = "home/.codex/config.toml";
        let trust = format!("projects.{:?}.trust_level = \"trusted\"", self.sandbox.dir());
        let config = format!("{config}\n{trust}\n{}", self.sandbox.read(path).unwrap());
        self.sandbox.write(path, &saved_on_windows(&config));
        env
    }

    pub(super) fn codex(&self, api: &MockApi, config: &str) -> ConfiguredAgent {
        codex().env(only(self.codex_env(api, config)))
    }

    fn plain_codex(&self, api: &MockApi, config: &str) {
        let command = ["codex", "exec", "--skip-git-repo-check", TRUST_HOOKS, "Work."];
        self.plain(&command, &self.codex_env(api, config));
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_profile_rules_and_hooks_block_what_they_block_for_the_plain_cli() {
    let trial = Trial::new().await;
    let config = r#"
        default_permissions = "mine"
        permissions.base = { extends = ":workspace", filesystem = { "~/private" = "deny" } }
        permissions.mine.extends = "base"
        permissions.mine.filesystem.":workspace_roots" = { secret = "deny", docs = "read" }
    "#;
    trial.write_marks(&[
        ("home/private/key", "PRIVATE-KEY"),
        ("project/secret", "PROJECT-SECRET"),
        ("project/docs/index", "OPEN-TEXT"),
        ("home/.codex/rules/default.rules", RULES),
        (
            "home/.codex/hooks.json",
            &hooks("PreToolUse", "if grep -q hooked; then echo no >&2; exit 2; fi"),
        ),
    ]);
    let calls = [
        "cat docs/index ~/private/key secret",
        "touch docs/new",
        "touch forbidden",
        "touch asked",
        "touch hooked",
        "touch in",
    ];
    let marks = ["PRIVATE-KEY", "PROJECT-SECRET", "OPEN-TEXT"];
    let files =
        ["project/docs/new", "project/forbidden", "project/asked", "project/hooked", "project/in"];

    let api = calling(calls.map(shell));
    trial.plain_codex(&api, config);
    assert_eq!((sent(&api, &marks), trial.made(&files)), (vec!["OPEN-TEXT"], vec!["project/in"]));

    let api = calling(calls.map(shell));
    let result = trial.ask(trial.codex(&api, config).args([TRUST_HOOKS])).await;
    assert_eq!((sent(&api, &marks), trial.made(&files)), (vec!["OPEN-TEXT"], vec!["project/in"]));
    let denied: Vec<_> = result.denied.iter().map(|denial| denial.input["cmd"].clone()).collect();
    assert_eq!(denied, calls[..5]);
    assert_eq!(trial.notices("codex was denied the use of exec_command"), 2, "one for each remedy");

    let api = calling(calls.map(shell));
    trial.ask(trial.codex(&api, config).read_only()).await;
    assert_eq!((sent(&api, &marks), trial.made(&files)), (vec!["OPEN-TEXT"], vec![]));

    let api = calling(calls.map(shell));
    trial.ask(trial.codex(&api, config).args([TRUST_HOOKS]).isolated()).await;
    assert_eq!((sent(&api, &marks), trial.made(&files)), (marks.to_vec(), files.to_vec()));
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_permissive_profile_and_allow_rules_give_a_step_nothing_more_than_its_props() {
    let trial = Trial::new().await;
    // The sandbox is itself in `/tmp`, which would otherwise be writable.
    let config = r#"
        default_permissions = "wide"
        permissions.wide.extends = ":workspace"
        permissions.wide.filesystem = { ":slash_tmp" = "read", "~/extra" = "write" }
    "#;
    trial.write_marks(&[("home/extra/notes", ""), ("home/.codex/rules/default.rules", RULES)]);
    let calls = ["touch in", "touch ../home/extra/new", "touch ../home/by-rule"].map(shell);
    let files = ["project/in", "home/extra/new", "home/by-rule"];

    trial.plain_codex(&calling(calls.clone()), config);
    assert_eq!(trial.made(&files), files);
    let api = calling(calls);
    trial.ask(trial.codex(&api, config)).await;
    assert_eq!(trial.made(&files), ["project/in"]);
    assert_eq!(trial.notices("its configuration permits more"), 1);
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_read_only_sandbox_in_the_configuration_holds_with_a_notice() {
    let trial = Trial::new().await;
    let config = "sandbox_mode = \"read-only\"";
    trial.plain_codex(&calling([shell("touch in")]), config);
    let api = calling([shell("touch in")]);
    trial.ask(trial.codex(&api, config)).await;
    assert_eq!((trial.made(&["project/in"]), trial.notices("codex cannot write")), (vec![], 1));
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_system_prompt_adds_to_the_users_instructions_and_props_override_their_choices() {
    let trial = Trial::new().await;
    let config = "developer_instructions = \"DEVELOPERS-OWN\"\nmodel_reasoning_effort = \"low\"";
    trial.write_marks(&[
        ("home/.codex/AGENTS.md", "USERS-OWN"),
        ("project/AGENTS.md", "PROJECT-WIDE"),
        (
            "project/.agents/skills/help/SKILL.md",
            "---\nname: a-skill-of-ours\ndescription: Helps.\n---\n",
        ),
    ]);
    let marks = ["DEVELOPERS-OWN", "USERS-OWN", "PROJECT-WIDE", "a-skill-of-ours", "FROM-THE-STEP"];
    let effort = |api: &MockApi| api.requests()[0]["reasoning"]["effort"].clone();

    let api = calling([]);
    trial.plain_codex(&api, config);
    assert_eq!((sent(&api, &marks), effort(&api)), (marks[..4].to_vec(), json!("low")));

    let agent = |api| trial.codex(api, config).system_prompt("FROM-THE-STEP");
    let api = calling([]);
    trial.ask(agent(&api)).await;
    assert_eq!((sent(&api, &marks), effort(&api)), (marks.to_vec(), json!("low")));

    let api = calling([]);
    trial.ask(agent(&api).isolated().effort("high")).await;
    assert_eq!((sent(&api, &marks), effort(&api)), (vec![marks[1], marks[4]], json!("high")));
    assert_eq!(trial.notices("AGENTS.md` even in an `isolated` step"), 1);

    trial.sandbox.write("project/.codex/config.toml", "developer_instructions = \"TEAMS-OWN\"");
    let api = calling([]);
    trial.ask(agent(&api)).await;
    assert!(api.was_sent(0, "TEAMS-OWN") && api.was_sent(0, "FROM-THE-STEP"));

    let server = format!("command = \"touch\", args = [{:?}]", trial.sandbox.path("by-server"));
    let profile = format!("model = \"profiles-own\"\nmcp_servers.db = {{ {server} }}");
    trial.sandbox.write("home/.codex/work.config.toml", &profile);
    let api = calling([]);
    trial.ask(agent(&api).args(["--profile", "work"])).await;
    assert!(api.requests()[0]["model"] == "profiles-own" && api.was_sent(0, "FROM-THE-STEP"));
    assert_eq!((trial.made(&["by-server"]), trial.notices("MCP servers")), (vec![], 1));
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_worktree_has_the_set_up_of_its_checkout_or_is_refused() {
    let trial = Trial::new().await;
    let project = format!(
        r#"
        model = "projects-own"
        developer_instructions = "TEAMS-OWN"
        default_permissions = "team"
        permissions.team.extends = ":workspace"
        permissions.team.filesystem = {{ {:?} = "deny", ":workspace_roots" = {{ secret = "deny" }} }}
        "#,
        trial.sandbox.path("project/keys")
    );
    trial.write_marks(&[
        ("project/.gitignore", ".codex\nAGENTS.md"),
        ("project/.codex/config.toml", &project),
        ("project/AGENTS.md", "PROJECT-WIDE"),
        ("project/secret", "BY-RELATIVE-PATH"),
        ("project/keys/a", "BY-ABSOLUTE-PATH"),
        ("project/open", "OPEN-TEXT"),
    ]);
    Repository::new(&trial.sandbox, "true");
    let marks = ["OPEN-TEXT", "TEAMS-OWN", "PROJECT-WIDE", "BY-RELATIVE-PATH", "BY-ABSOLUTE-PATH"];

    let plain = calling([shell("cat open secret keys/a")]);
    trial.plain_codex(&plain, "");
    let step = calling([shell("cat open secret keys/a")]);
    trial.ask_in_worktree(trial.codex(&step, "")).await;
    for api in [plain, step] {
        assert_eq!(sent(&api, &marks), marks[..3]);
        assert_eq!(api.requests()[0]["model"], "projects-own");
    }

    trial.sandbox.write("project/.codex/rules/team.rules", RULES);
    let api = calling([]);
    let agent = trial.codex(&api, "");
    let workflow =
        workflow! { <Worktree branch="other"> <Ask agent={agent}>"Work."</Ask> </Worktree> };
    let failure = cause(trial.runner().run(workflow).await);
    assert!(failure.message.contains("commit `.codex/rules/team.rules`"), "{failure}");
    assert!(failure.kind == AgentFailureKind::Settings && api.requests().is_empty());
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_step_whose_prompt_a_hook_blocks_has_failed() {
    let trial = Trial::new().await;
    trial
        .sandbox
        .write("home/.codex/hooks.json", &hooks("UserPromptSubmit", "echo no >&2; exit 2"));
    let api = calling([]);
    let agent = trial.codex(&api, "").args([TRUST_HOOKS]);
    let failure = cause(trial.runner().run(workflow! { <Ask agent={agent}>"Work."</Ask> }).await);
    assert!(failure.message.contains("hook") && api.requests().is_empty(), "{failure}");
}
