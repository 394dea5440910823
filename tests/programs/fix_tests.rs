//! The first example and the quickstart, with scripted agents and with the real Claude Code.

use serde_json::json;
use smithers::db::{Entry, Page, TaskStatus};
use smithers_testkit::{MockApi, Response, Sandbox};

use crate::program::*;

const CHECK: [&str; 2] = ["--check", "echo found $(cat answer); grep -qx 42 answer"];

fn broken_project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("project/answer", "7\n");
    sandbox
}

#[test]
fn the_quickstart_mends_its_project_in_two_iterations_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let ran = run(&mut program(&sandbox, "quickstart", &[]))
        .expect(0)
        .says("a script is standing in")
        .says("2 iterations, 6 steps");
    let ending = "after: add() { echo $(($1 + $2)); }\n\
                  The temporary project and its database have been removed.\n";
    assert!(ran.stdout.ends_with(ending), "{}", ran.stdout);
    for folder in ["project", "tmp"] {
        assert_eq!(sandbox.path(folder).read_dir().unwrap().count(), 0);
    }
}

#[test]
fn an_agent_that_only_claims_success_exhausts_the_loop_and_then_each_budget() {
    let sandbox = broken_project();
    let turn = |guess: u32| {
        let write = json!({ "answer": guess.to_string() });
        json!({ "reply": "All fixed!", "write": write, "cost_usd": 0.2, "input_tokens": 10 })
    };
    let turns: Vec<_> = (10..20).map(turn).collect();
    sandbox.write("project/script.json", &json!(turns).to_string());
    let fix = |flags: &[&str]| {
        run(program(&sandbox, "fix_tests", &CHECK).arg("--agent-script=script.json").args(flags))
    };
    fix(&[]).expect(3).says("5 iterations, 11 steps, 50 tokens, cost $1.00\n");
    fix(&[]).expect(3).says("cost $1.00\n").says("--more-iterations 5");
    fix(&["--more-iterations=1"]).expect(3).says("iteration 6 of 6").says("cost $1.20\n");
    fix(&["--more-iterations=9", "--max-cost=1.4"]).expect(3).says("cost $1.40\n");
    fix(&["--max-tokens=90", "--max-cost=none"]).expect(3).says("90 tokens, cost $1.80\n");
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn claude_code_gets_it_wrong_and_then_right() {
    let sandbox = broken_project();
    let file = sandbox.path("project/answer");
    let api = MockApi::start([("7", "41"), ("41", "42")].into_iter().flat_map(|(old, new)| {
        [
            Response::tool("Read", json!({ "file_path": file })),
            Response::tool(
                "Edit",
                json!({ "file_path": file, "old_string": old, "new_string": new }),
            ),
            Response::text(format!("It is {new} now.")),
        ]
    }));
    run(program(&sandbox, "fix_tests", &CHECK).envs(sandbox.claude_env(&api)))
        .expect(0)
        .says("2 iterations, 6 steps, 900 tokens, cost $");
    assert_eq!(sandbox.read("project/answer").unwrap(), "42\n");
    assert!(api.was_sent(0, "found 7") && api.was_sent(3, "found 41"));

    let tasks = latest(&sandbox).await.tasks();
    let all = tasks.list().await.unwrap();
    let shown: Vec<_> = all.iter().map(|task| (task.iteration, &*task.component_type)).collect();
    assert_eq!(
        shown,
        [(0, "command"), (1, "claude"), (1, "command"), (2, "claude"), (2, "command"), (2, "diff")]
    );
    assert!(all.iter().all(|task| task.status == TaskStatus::Completed));
    for (task, value) in [(&all[1], "41"), (&all[3], "42")] {
        assert_eq!(tasks.usage(task.id).await.unwrap().unwrap().tokens(), 450);
        let transcript = tasks.transcript(task.id, Page::ALL).await.unwrap();
        assert!(transcript.iter().any(|line| {
            matches!(&line.entry, Entry::ToolCall { input, .. } if input["new_string"] == value)
        }));
    }
}

#[test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
fn claude_code_killed_in_a_tool_continues_its_conversation() {
    let sandbox = broken_project();
    let api = MockApi::start([
        Response::tool("Bash", json!({ "command": "echo $$ >pid; echo tool >>log; sleep 600" })),
        Response::tool("Bash", json!({ "command": "echo 42 >answer" })),
        Response::text("Done."),
    ]);
    let mut command = program(&sandbox, "fix_tests", &CHECK);
    command.args(["--shell", "--no-sandbox"]).envs(sandbox.claude_env(&api));
    start_until(&sandbox, &mut command, "tool").kill();

    run(&mut command).expect(0).says("resuming interrupted").says("1 iteration, 4 steps");
    assert!(!smithers_testkit::is_running(&sandbox.read("project/pid").unwrap()));
    assert!(api.was_sent(1, "found 7") && api.was_sent(1, "sleep 600"));
    assert_eq!(api.requests().len(), 3);
}

#[test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
fn claude_code_allowed_only_to_read_cannot_write() {
    let sandbox = Sandbox::new();
    let file = sandbox.path("project/written");
    let api = MockApi::start([
        Response::tool("Write", json!({ "file_path": file, "content": "x" })),
        Response::tool("Bash", json!({ "command": "touch written" })),
        Response::text("I could not."),
    ]);
    run(case(&sandbox, &["reader"]).envs(sandbox.claude_env(&api))).expect(0);
    assert_eq!(api.requests().len(), 3);
    assert!(!file.exists());
}
