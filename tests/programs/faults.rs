//! Signals to the engine, and storage that fails under it.

use std::process::Command;

use rustix::process::Signal;
use smithers::db::Status;
use smithers_testkit::{Sandbox, is_running};

use crate::program::*;

/// `test-cases` with these arguments, after a shell has run `setup`.
fn after(sandbox: &Sandbox, setup: &str, arguments: &str) -> Command {
    let mut shell = confined(sandbox, Command::new("sh"));
    shell.args(["-c", &format!("{setup}; exec \"$0\" {arguments}")]).arg(executable("test-cases"));
    shell
}

/// The agent's first call leaves a child that ignores SIGTERM. Its second fails if that lives.
async fn an_agent_is_gone_before_it_is_retried(signal: Signal, code: Option<i32>) {
    let sandbox = Sandbox::new();
    let script = format!(
        r#"if [ -e pid ]; then
            ps -o stat= -p "$(cat pid)" | grep -q '^[^Z]' && echo overlap >>log
            {CLAUDE_RESULT}
        else
            sh -c 'trap "" TERM; echo $$ >pid; echo agent >>log; exec sleep 600' & wait
        fi"#
    );
    sandbox.fake("claude", &script);
    let mut running = start_until(&sandbox, &mut case(&sandbox, &["agent"]), "agent");
    running.signal(signal);
    assert_eq!(running.finish().code, code);
    assert!(code.is_none() || !is_running(&sandbox.read("project/pid").unwrap()));
    assert_eq!(executions(&sandbox).await[0].status, Status::Interrupted);

    run(&mut case(&sandbox, &["agent"])).expect(0).says("resuming interrupted execution");
    assert_eq!(log(&sandbox), ["agent", "last"]);
}

#[tokio::test]
async fn sigint_stops_the_agent() {
    an_agent_is_gone_before_it_is_retried(Signal::INT, Some(130)).await;
}

#[tokio::test]
async fn sigterm_stops_the_agent() {
    an_agent_is_gone_before_it_is_retried(Signal::TERM, Some(143)).await;
}

#[tokio::test]
async fn sigkill_stops_the_agent() {
    an_agent_is_gone_before_it_is_retried(Signal::KILL, None).await;
}

#[test]
#[cfg(target_os = "linux")]
fn a_hangup_stops_the_run_unless_it_was_ignored() {
    let sandbox = with_middle(HOLD);
    let mut minding = confined(&sandbox, heeding_hangups(executable("test-cases")));
    minding.arg("steps");
    let mut running = start_until(&sandbox, &mut minding, "middle");
    running.signal(Signal::HUP);
    running.finish().expect(129).says("To resume:");

    let mut running = start_until(&sandbox, &mut after(&sandbox, "trap '' HUP", "steps"), "middle");
    running.signal(Signal::HUP);
    sandbox.write("project/go", "");
    running.finish().expect(0);
}

#[tokio::test]
async fn a_second_ctrl_c_does_not_wait_for_a_blocked_task() {
    let sandbox = Sandbox::new();
    let mut blocked = after(&sandbox, "export TOKIO_WORKER_THREADS=1", "blocked 2>stderr");
    let mut running = start_until(&sandbox, &mut blocked, "blocked");
    running.signal(Signal::INT);
    wait_until("it is heard", || sandbox.read("project/stderr").unwrap().contains("Ctrl-C"));
    assert!(!running.has_ended());
    running.signal(Signal::INT);
    wait_until("it has ended", || running.has_ended());
    running.finish().expect(130);
    assert_eq!(executions(&sandbox).await[0].status, Status::Interrupted);
}

#[tokio::test]
async fn a_file_that_cannot_grow_stops_the_run_and_starts_nothing_unrecorded() {
    let sandbox = Sandbox::new();
    run(&mut after(&sandbox, "ulimit -f 2000", "large"))
        .expect(1)
        .says("smithers.db")
        .says("To resume:");
    let started = log(&sandbox).len();
    assert!((1..20).contains(&started), "{started}");
    // The file may fill between a task's record and that of its checkpoint, which comes first too.
    let recorded = latest(&sandbox).await.tasks().list().await.unwrap().len();
    assert!((started..=started + 1).contains(&recorded), "{recorded} for {started}");

    run(&mut case(&sandbox, &["large"])).expect(0).says("resuming");
    let mut ran = log(&sandbox);
    assert!(ran.len() <= 21, "{ran:?}");
    ran.dedup();
    assert_eq!(ran, (0..20).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_deleted_database_is_reported_before_the_next_step() {
    let sandbox = with_middle("rm -r .smithers");
    let ran = run(&mut case(&sandbox, &["steps"])).expect(1).says("was deleted or replaced");
    assert_eq!(log(&sandbox), ["first", "middle"]);
    assert!(!ran.stderr.contains("To resume"), "{}", ran.stderr);
}

#[test]
fn a_timeout_ends_the_run_as_exhausted_until_it_is_raised() {
    let sandbox = with_middle(HOLD);
    let within = |time| run(&mut case(&sandbox, &["steps", "--timeout", time]));
    within("300ms").expect(3).says("raise the limit");
    let before = log(&sandbox);
    sandbox.write("project/go", "");
    within("300ms").expect(3);
    assert_eq!(log(&sandbox), before);
    within("1h").expect(0);
}
