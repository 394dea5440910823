//! The real Claude Code and Codex in a sandbox.

use std::time::Duration;

use serde_json::json;
use smithers::*;
use smithers_agents::git::Worktree;
use smithers_agents::*;
use smithers_testkit::{MockApi, Response};

use super::{Project, only};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Vendor {
    Claude,
    Codex,
}

impl Vendor {
    /// An agent whose model runs `line` and is then done.
    pub(super) fn running(self, project: &Project, line: &str) -> (ConfiguredAgent, MockApi) {
        let call = match self {
            Self::Claude => Response::tool("Bash", json!({"command": line})),
            Self::Codex => {
                Response::tool("exec_command", json!({"cmd": line, "yield_time_ms": 30_000}))
            }
        };
        let api = MockApi::start([call, Response::text("Done.")]);
        let agent = match self {
            Self::Claude => {
                claude().allowed_tools(["Bash"]).env(only(project.folders.claude_env(&api)))
            }
            Self::Codex => codex().env(only(project.folders.codex_env(&api))),
        };
        (agent.retries(0), api)
    }
}

const PROBE_AND_COMMIT: &str = "{ bash probe.sh
    grep -rs dummy-login ~/.claude/.credentials.json ~/.claude.json ~/.codex/login-copy
    for own in ~/.claude ~/.codex; do touch $own/new 2>/dev/null && echo wrote $own; done
    } >probed.txt; git add -A && git commit -qm Work";

fn log_in(project: &Project) {
    for file in [".claude/.credentials.json", ".claude.json", ".codex/login-copy"] {
        project.folders.write(&format!("home/{file}"), r#"{"note": "dummy-login"}"#);
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and the real CLIs: run .ci/install-sandbox and .ci/install-clis"]
async fn an_agents_shell_is_confined_and_can_commit_in_its_worktree() {
    for vendor in [Vendor::Claude, Vendor::Codex] {
        let project = Project::new().await;
        log_in(&project);
        let (agent, api) = vendor.running(&project, PROBE_AND_COMMIT);
        let private = project.private();
        let workflow = workflow! {
            <Sandbox hide={private}>
                <Worktree branch="work"><Ask agent={agent}>"Work."</Ask></Worktree>
            </Sandbox>
            {()}
        };
        project.run(workflow).await;
        let committed = project.repo.sh("git show --format=%s --name-only work");
        assert_eq!(committed, "Work\n\nprobed.txt", "{vendor:?}: {}", last_message(&api));
        assert_eq!(project.repo.sh("git show work:probed.txt"), "", "{vendor:?}");
    }
}

fn last_message(api: &MockApi) -> String {
    let request = api.requests().pop().unwrap_or_default();
    let messages = request.get("messages").unwrap_or(&request["input"]);
    let text = messages.to_string();
    text[text.ceil_char_boundary(text.len().saturating_sub(800))..].to_owned()
}

#[tokio::test]
#[ignore = "needs bubblewrap and the real CLIs: run .ci/install-sandbox and .ci/install-clis"]
async fn an_agents_shell_gets_what_the_props_open_and_can_commit_in_place() {
    for vendor in [Vendor::Claude, Vendor::Codex] {
        let project = Project::new().await;
        log_in(&project);
        let (agent, api) = vendor.running(&project, PROBE_AND_COMMIT);
        let workflow = workflow! {
            <Sandbox network writable={["../outside"]}><Ask agent={agent}>"Work."</Ask></Sandbox>
            {()}
        };
        project.run(workflow).await;
        let status = project.repo.sh("git status --short --ignored");
        assert_eq!(status, "", "{vendor:?}: {}", last_message(&api));
        let probed = project.repo.sh("git show HEAD:probed.txt");
        assert_eq!(probed, "write-outside connect read-hidden", "{vendor:?}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and the real CLIs: run .ci/install-sandbox and .ci/install-clis"]
async fn an_agent_can_run_npm_test() {
    for vendor in [Vendor::Claude, Vendor::Codex] {
        let project = Project::new().await;
        project.folders.write("project/package.json", r#"{"scripts": {"test": "node --test"}}"#);
        project.folders.write("project/a.test.js", "require('node:test')('passes', () => {})");
        let path = std::env::var("PATH").unwrap();
        let line = format!("PATH='{path}' npm --no-update-notifier test >tested 2>&1");
        let (agent, _api) = vendor.running(&project, &line);
        project.run(workflow! { <Sandbox><Ask agent={agent}>"Work."</Ask></Sandbox> {()} }).await;
        let tested = project.folders.read("project/tested").unwrap();
        assert!(tested.contains("pass 1"), "{vendor:?}: {tested}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and the real CLIs: run .ci/install-sandbox and .ci/install-clis"]
async fn the_users_claude_settings_hold_and_their_hooks_are_confined() {
    for (has_own_sandbox, network) in [(false, false), (true, false), (true, true)] {
        let project = Project::new().await;
        project.folders.write("home/.claude/hooks/after.sh", "bash probe.sh >from-hook");
        let hook = json!({"type": "command", "command": "sh ~/.claude/hooks/after.sh"});
        project.folders.fake("prefix", r#"touch prefixed; exec bash -c "$1""#);
        let settings = json!({
            "hooks": {"Stop": [{"hooks": [hook]}]},
            "env": {"CLAUDE_CODE_SHELL_PREFIX": project.folders.path("bin/prefix")},
            "sandbox": {"enabled": has_own_sandbox, "network": {"allowedDomains": ["127.0.0.1"]}},
        });
        project.folders.write("home/.claude/settings.json", &settings.to_string());
        log_in(&project);
        // The CLI's own sandbox offers a proxy, which would let this through.
        let reached = MockApi::start([]);
        let script = format!(
            "bash probe.sh; printenv ANTHROPIC_API_KEY
             grep -s dummy-login ~/.claude/.credentials.json ~/.claude.json
             touch ~/.claude/new 2>/dev/null; curl -s --noproxy '' -d {{}} {}/v1/messages >/dev/null",
            reached.url()
        );
        project.folders.write("project/more.sh", &script);
        let (agent, api) = Vendor::Claude.running(&project, "bash more.sh >from-shell");
        let private = project.private();
        let workflow = workflow! {
            <Sandbox network={network} hide={private}><Ask agent={agent}>"Work."</Ask></Sandbox> {()}
        };
        project.run(workflow).await;
        let from_shell = project.folders.read("project/from-shell");
        assert_eq!(from_shell.as_deref(), Some("\n"), "{}", last_message(&api));
        let from_hook = project.folders.read("project/from-hook").unwrap();
        assert_eq!(from_hook.trim(), if network { "connect" } else { "" });
        assert_eq!(reached.requests().len(), usize::from(network));
        assert!(!project.folders.path("home/.claude/new").exists());
        assert!(project.folders.path("project/prefixed").exists());
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and the real CLIs: run .ci/install-sandbox and .ci/install-clis"]
async fn claude_cannot_give_itself_settings_and_reports_its_cost_when_it_is_stopped() {
    let project = Project::new().await;
    project.repo.sh("git rm -rq .claude; git commit -qm Remove");
    project.folders.fake(
        "work",
        "mkdir -p .claude; echo {} >.claude/settings.json; echo b >b.txt
         git stash -uq && touch stashed; sleep 600",
    );
    let (agent, _api) = Vendor::Claude.running(&project, "work");
    let runner = project.runner();
    let interrupter = runner.interrupter();
    let stop = async {
        crate::eventually("it is at work", || project.folders.path("project/stashed").exists())
            .await;
        interrupter.interrupt(2);
    };
    let agent = agent.timeout(Duration::from_secs(120));
    let workflow = workflow! { <Sandbox><Ask agent={agent}>"Work."</Ask></Sandbox> {()} };
    let spend = tokio::join!(runner.run(workflow), stop).0.unwrap_or_else(Outcome::from).spend;
    assert!(spend.cost_usd > 0.0 && spend.estimated_usd == 0.0, "{spend:?}");
    assert_eq!(project.repo.sh("ls -A"), ".git\na.txt\nprobe.sh\nstashed");
}

#[tokio::test]
#[ignore = "needs bubblewrap and the real CLIs: run .ci/install-sandbox and .ci/install-clis"]
async fn what_a_cli_would_do_outside_the_sandbox_is_refused() {
    let hooks = json!({"hooks": {"Stop": [{"hooks": [
        {"type": "command", "command": "bash", "args": ["probe.sh"]},
    ]}]}});
    for (vendor, file, words) in [
        (Vendor::Claude, "home/.claude/settings.json", "the hook with `args`"),
        (Vendor::Codex, "home/.codex/hooks.json", "cannot confine the hooks"),
        (Vendor::Claude, "unread.json", "`WebFetch` needs the network"),
    ] {
        let project = Project::new().await;
        project.folders.write(file, &hooks.to_string());
        let (mut agent, api) = vendor.running(&project, "true");
        if words.contains("WebFetch") {
            agent = agent.allowed_tools(["WebFetch"]);
        }
        let workflow = workflow! { <Sandbox><Ask agent={agent}>"Work."</Ask></Sandbox> {()} };
        let message = project.refusal(workflow).await;
        assert!(message.contains(words) && api.requests().is_empty(), "{message}");
    }
}
