//! The examples that show loops and state, each with an agent that claims success too early.

use serde_json::{Value, json};
use smithers_testkit::Sandbox;

use crate::program::{latest, program, run};

/// Plays `turns` and then one that makes the check pass. It gives the kinds of task that ran.
async fn tasks_of(example: &str, arguments: &[&str], turns: Value, code: i32) -> String {
    let sandbox = Sandbox::new();
    let mut script = turns.as_array().unwrap().clone();
    script.push(json!({"reply": "Fixed.", "write": {"fixed": ""}}));
    std::fs::write(sandbox.dir().join("agent.json"), json!(script).to_string()).unwrap();
    std::fs::write(sandbox.dir().join("NOTES.md"), "Create the file.").unwrap();
    let flags = ["--check", "test -e fixed", "--agent-script", "agent.json"];
    run(program(&sandbox, example, arguments).args(flags)).expect(code);

    let tasks = latest(&sandbox).await.tasks().list().await.unwrap();
    let kinds = tasks.iter().map(|task| format!("{}{}", task.component_type, task.iteration));
    kinds.collect::<Vec<_>>().join(" ")
}

fn claims(times: u32) -> Value {
    json!([{"reply": "All tests pass. PASS", "times": times}])
}

#[tokio::test]
async fn phases_goes_back_to_implementing() {
    let tasks = tasks_of("phases", &["--task", "x"], claims(2), 0).await;
    assert_eq!(tasks, "claude1 claude2 command3 claude4 command5");
}

#[tokio::test]
async fn attempts_succeeds_in_its_last_round_or_is_exhausted() {
    for (false_claims, code) in [(1, 0), (2, 3)] {
        let tasks = tasks_of("attempts", &["--limit", "2"], claims(false_claims), code).await;
        assert_eq!(tasks, "claude1 command1 claude2 command2");
    }
}

#[tokio::test]
async fn nested_loops_reviews_after_three_tries() {
    assert_eq!(
        tasks_of("nested_loops", &[], claims(4), 0).await,
        "claude1 command1 claude2 command2 claude3 command3 claude2 claude1 command1"
    );
}

#[tokio::test]
async fn persistent_plans_once() {
    let tasks = tasks_of("persistent", &["--task", "x"], claims(2), 0).await;
    assert_eq!(tasks, "claude1 claude2 command2 claude3 command3");
}

#[tokio::test]
async fn custom_task_waits_for_its_thread() {
    let tasks = tasks_of("custom_task", &[], claims(1), 0).await;
    assert_eq!(tasks, "custom1 claude1 command1 custom2 claude2 command2");
    assert_eq!(tasks_of("custom_task", &["--notes", "absent"], claims(1), 1).await, "custom1");
}
