//! The user's hooks for Claude Code, and its own folder, in a sandbox.

use serde_json::{Value, json};
use smithers::*;
use smithers_agents::*;

use super::Project;
use super::agents::Vendor;

const GUARD: &str = r#"set -e; input=$(cat); echo "$input" >>~/.claude/audit.log
    case $input in *"rm a.txt"*) exit 2 ;; esac"#;

async fn project_with(event: &str, mut hook: Value) -> Project {
    let project = Project::new().await;
    hook["type"] = "command".into();
    let settings = json!({"hooks": {event: [{"hooks": [hook]}]}});
    project.folders.write("home/.claude/settings.json", &settings.to_string());
    project.folders.write("home/.claude/audit.log", "");
    project.folders.write("home/.claude/guard.sh", GUARD);
    project
}

#[tokio::test]
#[ignore = "needs bubblewrap and the real CLIs: run .ci/install-sandbox and .ci/install-clis"]
async fn a_guard_that_fails_blocks_and_stops_the_step() {
    let guard = json!({"command": "bash ~/.claude/guard.sh"});
    for (event, hook, words) in [
        ("PreToolUse", guard.clone(), "audit.log: Read-only file system"),
        ("PreToolUse", json!({"command": "sleep 60", "timeout": 5}), "ran out of time"),
        ("UserPromptSubmit", json!({"command": "no-such-guard"}), "exited with 127"),
        ("Stop", guard, "`bash ~/.claude/guard.sh` exited with 1"),
    ] {
        let project = project_with(event, hook).await;
        let (agent, api) = Vendor::Claude.running(&project, "rm a.txt");
        let workflow = workflow! { <Sandbox><Ask agent={agent}>"Work."</Ask></Sandbox> {()} };
        let error = project.runner().run(workflow).await.unwrap_err();
        let failure = error.failure().unwrap();
        assert!(failure.is_setup_fault(), "{failure}");
        for words in [event, words, "`writable`"] {
            assert!(failure.to_string().contains(words), "{failure}");
        }
        assert_eq!(project.folders.path("project/a.txt").exists(), event != "Stop");
        assert_eq!(api.requests().is_empty(), event == "UserPromptSubmit");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and the real CLIs: run .ci/install-sandbox and .ci/install-clis"]
async fn a_hook_that_guards_nothing_or_gives_its_verdict_only_gets_a_notice() {
    for (event, command) in [
        ("PostToolUse", "bash ~/.claude/guard.sh"),
        ("PreToolUse", "bash ~/.claude/guard.sh || true"),
    ] {
        let project = project_with(event, json!({"command": command})).await;
        let (agent, api) = Vendor::Claude.running(&project, "bash -c 'exit 7'; test $? = 7");
        project.run(workflow! { <Sandbox><Ask agent={agent}>"Work."</Ask></Sandbox> {()} }).await;
        assert_eq!(project.notices_about("audit.log: Read-only file system"), 1, "{event}");
        assert_eq!(api.requests().len(), 2);
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and the real CLIs: run .ci/install-sandbox and .ci/install-clis"]
async fn a_guard_can_write_to_what_is_opened_in_claudes_folder() {
    let project = project_with("PreToolUse", json!({"command": "bash ~/.claude/guard.sh"})).await;
    let (agent, _api) = Vendor::Claude.running(&project, "rm a.txt");
    let log = [project.folders.path("home/.claude/audit.log")];
    let workflow =
        workflow! { <Sandbox writable={log}><Ask agent={agent}>"Work."</Ask></Sandbox> {()} };
    project.run(workflow).await;
    assert!(project.folders.path("project/a.txt").exists());
    assert!(project.folders.read("home/.claude/audit.log").unwrap().contains("rm a.txt"));
    assert_eq!(project.notices_about("A hook of yours blocked"), 1);
}

#[tokio::test]
#[ignore = "needs bubblewrap and the real CLIs: run .ci/install-sandbox and .ci/install-clis"]
async fn commands_and_hooks_see_no_conversation_but_their_own() {
    let read_transcript =
        r#"grep -c Work. "$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/')" >own"#;
    let project = project_with("Stop", json!({"command": read_transcript})).await;
    for file in ["projects/other/a.jsonl", "history.jsonl", "file-history/a/b", "plans/a.md"] {
        project.folders.write(&format!("home/.claude/{file}"), "elsewhere");
    }
    let (agent, api) =
        Vendor::Claude.running(&project, "grep -rx elsewhere ~/.claude >found; exit 7");
    project.run(workflow! { <Sandbox><Ask agent={agent}>"Work."</Ask></Sandbox> {()} }).await;
    assert_eq!(project.folders.read("project/found").as_deref(), Some(""));
    assert_ne!(project.folders.read("project/own").unwrap().trim(), "0");
    assert!(api.was_sent(1, "Exit code 7"));
}
