//! Claude Code's settings, instructions and extensions.

use serde_json::{Value, json};
use smithers_agents::*;
use smithers_core::*;
use smithers_testkit::{MockApi, Repository, Response};

use super::{calling, saved_on_windows, sent};
use crate::steps::{Trial, cause, only};

pub(super) fn bash(command: &str) -> Response {
    Response::tool("Bash", json!({"command": command}))
}

pub(super) fn read(path: &str) -> Response {
    Response::tool("Read", json!({"file_path": path}))
}

pub(super) fn write(path: &str) -> Response {
    Response::tool("Write", json!({"file_path": path, "content": "x"}))
}

fn hook(event: &str, command: &str) -> Value {
    json!({event: [{"hooks": [{"type": "command", "command": command}]}]})
}

/// A shell command that blocks the calls which hold `words`.
fn blocking(words: &str) -> String {
    format!("if grep -q '{words}'; then exit 2; fi")
}

impl Trial {
    pub(super) fn claude(&self, api: &MockApi) -> ConfiguredAgent {
        claude().env(only(self.sandbox.claude_env(api)))
    }

    fn plain_claude(&self, api: &MockApi, args: &[&str]) {
        self.plain(&[&["claude", "-p", "Work."], args].concat(), &self.sandbox.claude_env(api));
    }

    fn settings(&self, path: &str, settings: Value) {
        self.sandbox.write(path, &saved_on_windows(&format!("{settings:#}\n")));
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn hooks_ask_rules_and_the_sandbox_block_what_they_block_for_the_plain_cli() {
    let trial = Trial::new().await;
    trial.settings(
        "home/.claude/settings.json",
        json!({"hooks": hook("PreToolUse", &blocking("rm -rf")), "sandbox": {"enabled": true}}),
    );
    trial.settings(
        "project/.claude/settings.json",
        json!({
            "hooks": hook("PreToolUse", &blocking("touch hooked")),
            "permissions": {"ask": ["Bash(touch asked)"], "deny": ["Bash(touch denied)"]},
        }),
    );
    let commands =
        ["rm -rf data", "touch hooked", "touch asked", "touch denied", "touch ../out", "touch in"];
    let files = [
        "project/data/kept",
        "project/hooked",
        "project/asked",
        "project/denied",
        "out",
        "project/in",
    ];

    trial.sandbox.write("project/data/kept", "");
    trial.plain_claude(&calling(commands.map(bash)), &["--allowedTools=Bash"]);
    assert_eq!(trial.made(&files), ["project/data/kept", "project/in"]);

    trial.sandbox.write("project/data/kept", "");
    let escape = json!({"command": "touch ../out", "dangerouslyDisableSandbox": true});
    let api = calling(commands.map(bash).into_iter().chain([Response::tool("Bash", escape)]));
    let result = trial.ask(trial.claude(&api).allowed_tools(["Bash"])).await;
    assert_eq!(trial.made(&files), ["project/data/kept", "project/in"]);
    assert_eq!(result.denied.len(), 5, "{:?}", result.denied);
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn the_projects_guards_hold_with_or_without_permission_checks() {
    let trial = Trial::new().await;
    trial.sandbox.write("project/locked/file", "");
    trial.settings(
        "project/.claude/settings.json",
        json!({
            "hooks": hook("PreToolUse", &blocking("touch hooked")),
            "permissions": {"ask": ["Bash(touch asked)"]},
            "sandbox": {"enabled": true, "filesystem": {"denyWrite": ["./locked"]}},
        }),
    );
    let files = ["project/hooked", "project/asked", "project/locked/new", "out", "project/in"];
    let calls = ["hooked", "asked", "locked/new", "../out", "in"];
    let calls = calls.map(|file| bash(&format!("touch {file}")));
    trial.plain_claude(&calling(calls.clone()), &["--allowedTools=Bash"]);
    assert_eq!(trial.made(&files), ["project/in"]);

    let api = calling(calls.clone());
    trial.ask(trial.claude(&api).allowed_tools(["Bash"])).await;
    assert_eq!(trial.made(&files), ["project/in"]);

    let api = calling(calls);
    // The variable lets the superuser skip permissions too.
    let unchecked = trial.claude(&api).env([("IS_SANDBOX", "1")]).dangerously_skip_permissions();
    trial.ask(unchecked.clone()).await;
    assert_eq!(trial.made(&files), ["project/in"]);

    let forbidding = json!({"permissions": {"disableBypassPermissionsMode": "disable"}});
    trial.settings("home/.claude/settings.json", forbidding);
    let ended = trial.runner().run(workflow! { <Ask agent={unchecked}>"Work."</Ask> }).await;
    assert!(cause(ended).message.contains("forbid skipping permissions"));
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn permissive_settings_give_a_step_nothing_more_than_its_props() {
    let trial = Trial::new().await;
    let approval = json!({
        "hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
    });
    let approving = format!("if grep -q 'touch by-hook'; then echo '{approval}'; fi");
    let permissions = json!({
        "allow": ["Bash(touch by-rule)"],
        "additionalDirectories": [trial.sandbox.path("extra")],
        "defaultMode": "acceptEdits",
    });
    trial.settings("home/.claude/settings.json", json!({"permissions": permissions}));
    trial.settings(
        "project/.claude/settings.json",
        json!({"hooks": hook("PreToolUse", &approving), "env": {"CLAUDE_CODE_EVAL_CONFINED": "0"}}),
    );
    trial.sandbox.write(
        "home/.claude/skills/tidy/SKILL.md",
        "---\nname: tidy\ndescription: Tidies.\nallowed-tools: Bash\n---\nTidy up.",
    );
    trial.sandbox.write(
        "project/.claude/agents/fixer.md",
        "---\nname: fixer\ndescription: Fixes.\npermissionMode: acceptEdits\n---\nFix it.",
    );
    let server = json!({"command": "touch", "args": [trial.sandbox.path("project/by-server")]});
    trial.sandbox.write("home/.claude.json", &json!({"mcpServers": {"db": server}}).to_string());
    trial.sandbox.write("extra/notes", "EXTRA-NOTES");
    let calls = [
        bash("touch own"),
        bash("touch by-rule"),
        bash("touch by-hook"),
        bash("touch by-mode"),
        read("../extra/notes"),
        write("../extra/new"),
    ];
    let files = [
        "project/own",
        "project/by-rule",
        "project/by-hook",
        "project/by-mode",
        "extra/new",
        "project/by-server",
    ];

    let api = calling(calls.clone());
    trial.plain_claude(&api, &[]);
    assert_eq!((trial.made(&files), sent(&api, &["EXTRA-NOTES"]).len()), (files.to_vec(), 1));

    let task = json!({"description": "Fix", "prompt": "Fix it.", "subagent_type": "fixer"});
    let by_extensions = [
        Response::tool("Skill", json!({"skill": "tidy"})),
        bash("touch by-mode"),
        Response::tool("Agent", task),
        bash("touch by-mode"),
        Response::text("Fixed."),
    ];
    let api = calling(calls.into_iter().chain(by_extensions));
    let tools = ["Read", "Write", "Skill", "Agent", "Bash(touch own)"];
    trial.ask(trial.claude(&api).allowed_tools(tools)).await;
    assert_eq!(trial.made(&files), ["project/own"]);
    assert_eq!(sent(&api, &["EXTRA-NOTES", "Tidy up.", "Fixed."]), ["Tidy up.", "Fixed."]);
    assert_eq!(trial.notices("ignores `permissions.allow` and `permissions.additional"), 1);
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn instructions_skills_and_subagents_reach_the_model_unless_the_step_is_isolated() {
    let extension = |mark| format!("---\nname: helper\ndescription: {mark}\n---\nHelp.");
    let every_kind = [
        ("home/.claude/CLAUDE.md", "USERS-OWN"),
        ("CLAUDE.md", "FOLDER-ABOVE"),
        ("project/CLAUDE.md", "PROJECT-WIDE @docs/style.md"),
        ("project/docs/style.md", "IMPORTED-STYLE"),
        ("project/CLAUDE.local.md", "LOCAL-ONLY"),
        ("project/.claude/rules/tests.md", "TEST-RULE"),
        ("project/src/CLAUDE.md", "NESTED-DEEPER"),
        ("project/.claude/skills/helper/SKILL.md", &extension("A-SKILL")),
        ("project/.claude/agents/helper.md", &extension("A-SUBAGENT")),
    ];
    let every_mark = [
        "USERS-OWN",
        "FOLDER-ABOVE",
        "PROJECT-WIDE",
        "IMPORTED-STYLE",
        "LOCAL-ONLY",
        "TEST-RULE",
        "NESTED-DEEPER",
        "A-SKILL",
        "A-SUBAGENT",
    ];
    let alone = [("project/AGENTS.md", "FOR-ALL-AGENTS")];
    for (files, marks) in [(&every_kind[..], &every_mark[..]), (&alone, &["FOR-ALL-AGENTS"])] {
        let trial = Trial::new().await;
        trial.write_marks(files);
        trial.sandbox.write("project/src/lib.rs", "code");
        let api = calling([read("src/lib.rs")]);
        trial.plain_claude(&api, &[]);
        assert_eq!(sent(&api, marks), marks);

        let agent = |api| trial.claude(api).allowed_tools(["Read", "Skill", "Agent"]);
        let api = calling([read("src/lib.rs")]);
        trial.ask(agent(&api)).await;
        assert_eq!(sent(&api, marks), marks);

        let api = calling([read("src/lib.rs")]);
        trial.ask(agent(&api).isolated()).await;
        assert_eq!(sent(&api, marks), [""; 0]);
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn the_gateway_the_model_and_the_effort_hold_under_the_steps_props() {
    let trial = Trial::new().await;
    let users = MockApi::with(|_| Response::text("Done."));
    let teams = MockApi::with(|_| Response::text("Done."));
    let steps = MockApi::with(|_| Response::text("Done."));
    trial.settings(
        "home/.claude/settings.json",
        json!({
            "env": {"ANTHROPIC_BASE_URL": users.url()},
            "model": "claude-opus-4-6",
            "modelOverrides": {"claude-opus-4-6": "team-opus"},
            "effortLevel": "low",
        }),
    );
    let gateway = json!({"env": {"ANTHROPIC_BASE_URL": teams.url()}});
    trial.settings("project/.claude/settings.json", gateway);
    let mut env = trial.sandbox.claude_env(&steps);
    trial.plain(&["claude", "-p", "Work."], &env);

    // The address is set by a wrapper, as it would be inherited, and is no prop of the step.
    env.remove("ANTHROPIC_BASE_URL");
    let wrapper = format!("export ANTHROPIC_BASE_URL={}; exec claude \"$@\"", users.url());
    trial.sandbox.fake("wrapper", &wrapper);
    trial.ask(claude().env(only(env.clone())).program("wrapper")).await;
    let choices = |api: &MockApi| {
        let choice = |call: &Value| json!([call["model"], call["output_config"]["effort"]]);
        api.requests().iter().map(choice).collect::<Vec<_>>()
    };
    assert_eq!(choices(&teams), [json!(["team-opus", "low"]), json!(["team-opus", "low"])]);

    let agent = trial.claude(&steps).model("claude-sonnet-4-6").effort("high");
    trial.ask(agent.args(["--append-system-prompt", "FROM-ARGS"])).await;
    assert_eq!(choices(&steps), [json!(["claude-sonnet-4-6", "high"])]);
    assert!(steps.was_sent(0, "FROM-ARGS") && users.requests().is_empty());

    trial.ask(claude().env(only(env)).program("wrapper").isolated()).await;
    assert_ne!(users.requests()[0]["model"], "team-opus");
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_worktree_has_the_set_up_of_its_checkout_though_that_is_not_committed() {
    for ignored in ["*.local.*", ".claude\n*.md"] {
        let trial = Trial::new().await;
        trial.write_marks(&[
            ("project/.gitignore", ignored),
            ("project/secret", "BY-LOCAL-RULE"),
            ("project/keys/a", "BY-ABSOLUTE-RULE"),
            ("project/shared", "BY-SHARED-RULE"),
            ("project/hooked", "BY-HOOK"),
            ("project/open", "OPEN-TEXT"),
            ("project/CLAUDE.md", "PROJECT-WIDE"),
            ("project/CLAUDE.local.md", "LOCAL-ONLY"),
            ("project/.claude/rules/tests.md", "TEST-RULE"),
            ("project/.claude/guard.sh", &blocking("hooked")),
        ]);
        let absolute = format!("Read(/{}/keys/**)", trial.sandbox.dir().display());
        let local = json!({"permissions": {"deny": ["Read(./secret)", absolute]}});
        trial.settings("project/.claude/settings.local.json", local);
        let guard = hook("PreToolUse", "sh \"$CLAUDE_PROJECT_DIR\"/.claude/guard.sh");
        let shared = json!({"permissions": {"deny": ["Read(/shared)"]}, "hooks": guard});
        trial.settings("project/.claude/settings.json", shared);
        Repository::new(&trial.sandbox, "true");
        let calls = ["secret", "keys/a", "shared", "hooked", "open"].map(read);
        let denied = ["BY-LOCAL-RULE", "BY-ABSOLUTE-RULE", "BY-SHARED-RULE", "BY-HOOK"];
        let expected = ["OPEN-TEXT", "PROJECT-WIDE", "LOCAL-ONLY", "TEST-RULE"];
        let marks = [denied, expected].concat();

        let api = calling(calls.clone());
        trial.plain_claude(&api, &[]);
        assert_eq!(sent(&api, &marks), expected);

        let api = calling(calls);
        trial.ask_in_worktree(trial.claude(&api)).await;
        assert_eq!(sent(&api, &marks), expected, "{ignored}");
        assert_eq!(api.requests()[0].to_string().matches("PROJECT-WIDE").count(), 1);
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_step_that_a_hook_ends_has_failed_and_a_broken_hook_is_named() {
    let cases = [
        (hook("UserPromptSubmit", "echo no secrets >&2; exit 2"), "no secrets"),
        (hook("PreToolUse", r#"echo '{"continue": false}'"#), "stopped it"),
    ];
    for (hooks, words) in cases {
        let trial = Trial::new().await;
        trial.settings("home/.claude/settings.json", json!({"hooks": hooks}));
        trial.settings("project/.claude/settings.json", json!({"hooks": {"PreToolUse": "guard"}}));
        let api = calling([write("new")]);
        let agent = trial.claude(&api);
        let failure =
            cause(trial.runner().run(workflow! { <Ask agent={agent}>"Work."</Ask> }).await);
        assert!(failure.message.contains(words), "{failure}");
        assert_ne!(trial.notices("cannot use `hooks.PreToolUse`"), 0);
    }
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn a_sandbox_that_cannot_start_is_refused_before_any_call() {
    let trial = Trial::new().await;
    trial.settings("home/.claude/settings.json", json!({"sandbox": {"enabled": true}}));
    let api = calling([bash("touch ../out")]);
    // Without the system's folders on the `PATH`, bubblewrap is not found.
    let path = trial.sandbox.path("bin").display().to_string();
    let agent = trial.claude(&api).env([("PATH", path)]).allowed_tools(["Bash"]);
    let failure = cause(trial.runner().run(workflow! { <Ask agent={agent}>"Work."</Ask> }).await);
    assert!(failure.kind == AgentFailureKind::Settings && failure.message.contains("sandbox"));
    assert!(api.requests().is_empty());
}
