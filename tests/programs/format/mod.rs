//! A database that an earlier build wrote must open whole and resume.
//!
//! `format-1.db` is `workflows/format.rs` with a scripted agent, stopped by SIGTERM in its second
//! iteration, after `a2` was built and while `b2` was running.

mod fixture;
mod migration;
mod open_steps;

use serde_json::{Value, json};
use smithers::db::{Entry, Page, Status, TaskStatus};
use smithers_testkit::Sandbox;

use crate::program::*;

#[tokio::test]
async fn format_1_opens_whole_and_resumes() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("project/.smithers/smithers.db", "");
    std::fs::write(file, include_bytes!("../../fixtures/format-1.db")).unwrap();

    let execution = executions(&sandbox).await.remove(0);
    assert_eq!(execution.status, Status::Interrupted);
    let db = latest(&sandbox).await;
    let progress = async || db.state().get::<Value>("progress").await.unwrap().unwrap();
    assert_eq!(progress().await, json!({ "rounds": 1, "built": ["a1", "b1", "a2"] }));
    assert_eq!(db.state().history("progress").await.unwrap().len(), 5);
    assert_eq!(db.vcs().reports().await.unwrap().len(), 2);
    let tasks = db.tasks().list().await.unwrap();
    let done = tasks.iter().filter(|task| task.status == TaskStatus::Completed).count();
    assert_eq!((tasks.len(), done), (6, 5));
    let transcript = db.tasks().transcript(tasks[0].id, Page::ALL).await.unwrap();
    assert_eq!(transcript[0].entry, Entry::Prompt { text: "Plan round 1.".into() });

    sandbox.write("project/build.sh", "echo $1 | tee -a log");
    let turn =
        json!({ "reply": "Build both.", "repeat": true, "cost_usd": 0.25, "input_tokens": 100 });
    sandbox.write("project/script.json", &json!([turn]).to_string());
    let arguments = ["--agent-script", "script.json", "--resume", &execution.id];
    run(&mut program(&sandbox, "test-format", &arguments))
        .expect(0)
        .says("3 iterations, 9 steps, 300 tokens, cost $0.75\n");
    let mut built = log(&sandbox);
    built.sort();
    assert_eq!(built, ["a3", "b2", "b3"]);
    assert_eq!(progress().await["built"].as_array().unwrap().len(), 6);
    assert_eq!(db.vcs().reports().await.unwrap().len(), 3);
}
