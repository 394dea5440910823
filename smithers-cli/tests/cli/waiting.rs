//! `wait` and `watch`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use smithers::prelude::*;
use smithers::{Outcome, Runner};

use crate::live::release;
use crate::sandbox::{Running, Sandbox, eventually};

fn code(sandbox: &Sandbox, arguments: &[&str]) -> Option<i32> {
    sandbox.command(arguments).output().unwrap().status.code()
}

#[tokio::test(flavor = "multi_thread")]
async fn both_exit_as_the_run_did() {
    let workflows: [fn() -> Workflow; 4] = [
        || workflow! { <Task run={async || {}} /> },
        || workflow! { <Stop /> },
        || workflow! { <Fail /> },
        || workflow! { <Ralph max_iterations=1><Task run={async || {}} /></Ralph> {()} },
    ];
    let sandbox = Sandbox::new();
    let mut codes = Vec::new();
    for (number, workflow) in workflows.into_iter().enumerate() {
        let run = format!("r{number}");
        let exited = sandbox.start(&run, workflow).await.await.unwrap().exit_code();
        codes.push(exited);
        for command in ["wait", "watch"] {
            assert_eq!(code(&sandbox, &[command, &run]), Some(exited.into()), "{command} {run}");
        }
    }
    assert_eq!(codes, [0, 0, 1, 3]);
    assert_eq!(sandbox.json("wait r0 --json")["status"], "completed");
}

#[tokio::test(flavor = "multi_thread")]
async fn wait_gives_5_for_a_question_only_while_the_run_is_there_to_take_the_answer() {
    let sandbox = Sandbox::new();
    let runner = Runner::new().db(sandbox.db("r1").await);
    let interrupter = runner.interrupter();
    let run = tokio::spawn(async { runner.run(release()).await.unwrap_or_else(Outcome::from) });
    sandbox.await_questions(1);
    let waited = sandbox.line("wait");
    assert!(waited.contains("smithers approve r1") && waited.ends_with("[exit status: 5]\n"));

    interrupter.interrupt(15);
    assert_eq!(run.await.unwrap().exit_code(), 143);
    assert_eq!(code(&sandbox, &["wait"]), Some(143));
    sandbox.line("cancel");
    assert_eq!(code(&sandbox, &["wait"]), Some(4));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_reader_does_not_turn_a_failure_into_a_success() {
    let sandbox = Sandbox::new();
    sandbox.start("r1", || workflow! { <Fail /> }).await.await.unwrap();
    for command in ["wait", "watch"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(sandbox.command(&[command]).stdout(writer).status().unwrap().code(), Some(1));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn off_a_terminal_watch_prints_a_plain_frame_when_the_open_work_changes() {
    let sandbox = Sandbox::new();
    let workflow = || {
        workflow! {
            <Ralph max_iterations=7>
                <Parallel>
                    <Command name="build" run="echo compiling; sleep 600" />
                    <Approval>"Ship it?"</Approval>
                </Parallel>
            </Ralph>
            {()}
        }
    };
    let _run = sandbox.start("r1", workflow).await;
    sandbox.await_questions(1);
    eventually("it has printed", || sandbox.line("logs").contains("  compiling\n"));

    let mut watch = Running(sandbox.command(&["watch"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let frame: Vec<_> = lines.by_ref().take(8).collect();
    let expected = "\
Ralph/#1/Parallel/Approval: needs approval: Ship it?
  smithers approve r1 --request N
  smithers deny r1 --request N

Ralph 1/7 › Parallel
  ? Approval  needs approval: Ship it?
  ● Command(build)  0s · compiling
0s · 1 running · 1 waiting";
    let request = sandbox.json("show --json")["waits"][0]["request"].to_string();
    assert_eq!(frame.join("\n"), expected.replace('N', &request));

    sandbox.line("cancel");
    assert!(lines.any(|line| line.ends_with("r1 cancelled")));
    assert_eq!(watch.0.wait().unwrap().code(), Some(4));
}

#[tokio::test(flavor = "multi_thread")]
async fn prune_deletes_the_log_of_a_detached_run() {
    let sandbox = Sandbox::new();
    sandbox.start("r1", || workflow! { <Stop /> }).await.await.unwrap();
    let log = smithers_db::engine::detached_log(&sandbox.path(), "r1");
    std::fs::write(&log, "").unwrap();
    let deleted = sandbox.db("r1").await.executions().delete_finished(&["r1".into()]).await;
    assert_eq!((deleted.unwrap(), log.exists()), (1, false));
}
