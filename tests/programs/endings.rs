//! What the log and the summary say of caught failures, of loops and of registered tasks.

use std::process::Command;

use serde_json::json;
use smithers::db::inspect::Inspection;
use smithers_testkit::{Repository, Sandbox};

use crate::program::*;

fn endings(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    program(sandbox, "test-endings", arguments)
}

async fn inspect(sandbox: &Sandbox) -> Inspection {
    let execution = executions(sandbox).await.remove(0);
    latest(sandbox).await.executions().inspect(execution).await.unwrap()
}

#[tokio::test]
async fn caught_failures_are_logged_and_counted_across_a_resume_and_a_fork() {
    let sandbox = with_middle("test -e go");
    run(&mut endings(&sandbox, &["caught"]))
        .expect(1)
        .says("catch match/Try/Command(lint): `echo untidy; exit 3` exited with code 3\n")
        .says("; 1 failure caught\n");

    sandbox.write("project/go", "");
    run(&mut endings(&sandbox, &["caught"]))
        .expect(0)
        .says("catch match/Try~2/Fail: no route\n")
        .says("; 2 failures caught\n");
    assert_eq!(inspect(&sandbox).await.caught, 2);

    for step in ["middle", "lint"] {
        let events =
            run(&mut endings(&sandbox, &["caught", "--json", "--from", step])).expect(0).events();
        let caught = json!({
            "event": "caught", "path": "match/Try~2", "origin": "match/Try~2/Fail", "message": "no route"
        });
        assert!(events.contains(&caught), "{events:?}");
        assert_eq!(events.last().unwrap()["caught"], 2);
        assert_eq!(inspect(&sandbox).await.caught, 2);
    }
}

/// Runs a case whose only step is in a `<Try>` and cannot start.
#[track_caller]
fn fails_with(sandbox: &Sandbox, arguments: &[&str], cause: &str) {
    let ran = run(&mut endings(sandbox, arguments)).expect(1).says("failed after").says(cause);
    assert!(!ran.stderr.contains("caught"), "{}", ran.stderr);
}

#[test]
fn a_branch_that_is_in_use_fails_through_try_and_a_resume_retries_it() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "echo notes >notes");
    repository.sh("git branch taken");
    fails_with(&sandbox, &["branch-in-use"], "the branch `taken` already exists");
    repository.sh("git branch -D taken");
    run(&mut endings(&sandbox, &["branch-in-use"])).expect(0).says("resuming").says("1 step,");
}

#[test]
fn a_missing_prompt_file_fails_through_try_and_a_resume_retries_it() {
    let sandbox = Sandbox::new();
    sandbox.fake("claude", &format!("reply=fine; {CLAUDE_RESULT}"));
    fails_with(&sandbox, &["prompt-file"], "review.md");
    sandbox.write("project/review.md", "Review it.");
    run(&mut endings(&sandbox, &["prompt-file"])).expect(0).says("resuming").says("1 step,");
}

#[test]
fn an_agent_that_a_cost_budget_refuses_fails_through_try() {
    fails_with(&Sandbox::new(), &["codex", "--max-cost", "1"], "reports no cost");
}

#[test]
fn a_missing_cli_fails_through_try() {
    let sandbox = Sandbox::new();
    std::fs::remove_file(sandbox.path("bin/codex")).unwrap();
    let mut command = endings(&sandbox, &["codex"]);
    run(command.env("PATH", sandbox.path("bin"))).expect(1).says("npm install");
}

#[test]
fn a_missing_program_fails_through_try_and_a_resume_retries_it() {
    let sandbox = Sandbox::new();
    fails_with(&sandbox, &["program"], "no-such-linter");
    sandbox.fake("no-such-linter", "true");
    run(&mut endings(&sandbox, &["program"])).expect(0).says("resuming").says("1 step,");
}

#[test]
fn the_summary_says_why_each_loop_ended_also_in_an_earlier_process() {
    let sandbox = Sandbox::new();
    let out_of_work =
        "  match/Ralph: the loop ran out of work after 1 iteration, with phase = \"biuld\"\n";
    let exhausted = run(&mut endings(&sandbox, &["loops"])).expect(3).says(out_of_work);
    assert_eq!(exhausted.stderr.matches("hit its limit of 3 iterations").count(), 1);

    sandbox.write("project/ready", "");
    run(&mut endings(&sandbox, &["loops", "--more-iterations", "2"]))
        .expect(0)
        .says(out_of_work)
        .says("  match/Ralph~2: the loop reached `<Break>` in iteration 4\n");

    let events = run(&mut endings(&sandbox, &["loops", "--json", "--fresh"])).expect(0).events();
    let end = json!({ "path": "match/Ralph~2", "reason": "reached `<Break>` in iteration 1" });
    assert_eq!(events.last().unwrap()["loops"][1], end);
}

#[tokio::test]
async fn a_wait_for_a_registered_task_shows_like_any_other() {
    let sandbox = Sandbox::new();
    let log_file = std::fs::File::create(sandbox.path("stderr")).unwrap();
    let running = start(endings(&sandbox, &["task"]).stderr(log_file));
    let reason = "waiting for a registered task to be ended: custom";
    let line = format!("wait  match/Forgetful: {reason}\n");
    wait_until("the wait is logged", || sandbox.read("stderr").unwrap().contains(&line));
    let waits = inspect(&sandbox).await.waits;
    let waits: Vec<_> = waits.iter().map(|wait| (&*wait.path, &*wait.waiting.reason)).collect();
    assert_eq!(waits, [("match/Forgetful", reason)]);

    sandbox.write("project/go", "");
    running.finish().expect(0);
}
