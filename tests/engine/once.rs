//! `once` steps in loops, across a resume and a start from the top.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use smithers::prelude::*;
use smithers::{Outcome, Runner};

use crate::execution::Execution;

#[tokio::test]
async fn skipping_the_step_that_was_cut_short_leaves_later_iterations_to_run() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let work = || {
        let next = create_signal(1);
        workflow! {
            <Ralph until={|| next.get() == 5}>
                <Task name="send" once run={async || {
                    log.push(next);
                    if next.get() == 3 { fuse.blow().await }
                }} />
                next.update(|next| *next += 1);
            </Ralph>
        }
    };
    execution.crash(workflow! { {work()} }).await;
    assert!(execution.run(workflow! { {work()} }).await.is_refused());
    execution.runner().skip("send").run(workflow! { {work()} }).await.unwrap();
    assert_eq!(log.take(), "1, 2, 3, 4");
}

#[tokio::test]
async fn a_task_whose_result_cannot_be_stored_runs_again_only_when_asked() {
    let execution = Execution::new().await;
    let log = execution.log;
    let work = || {
        workflow! {
            <Task name="send" once run={async || {
                log.push("sent");
                Ok(PathBuf::from(OsStr::from_bytes(b"not UTF-8: \xff")))
            }} />
        }
    };
    assert_eq!(execution.run(work()).await.status(), Status::Failed);
    assert!(execution.run(work()).await.is_refused());
    execution.runner().skip("send").run(work()).await.unwrap();
    assert_eq!(log.take(), "sent");
}

/// Sends items 1 to 4 and fails after `fails_after`. Its transient signal forces a restart.
async fn send(runner: Runner, dir: &Path, fails_after: u32) -> Outcome {
    let work = || {
        let next = create_persisted("next", 1);
        let unrecorded = create_transient(0);
        workflow! {
            unrecorded.set(1);
            <Ralph until={|| next.get() == 5}>
                <Command name="send" once dir={dir} run={format!("echo {next} >> sent")} />
                if next.get() == fails_after { <Fail /> }
                next.update(|next| *next += 1);
            </Ralph>
        }
    };
    runner.restart(true).run(workflow! { {work()} }).await.unwrap_or_else(Outcome::from)
}

#[tokio::test]
async fn after_a_restart_a_mark_applies_only_to_a_command_with_the_same_inputs() {
    let execution = Execution::new().await;
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(send(execution.runner(), dir.path(), 3).await.status(), Status::Failed);
    let asked = send(execution.runner(), dir.path(), 0).await;
    assert!(asked.is_refused() && asked.to_string().contains("#3/Command(send)"), "{asked}");
    // The third item is now the first iteration's.
    let skipped = send(execution.runner().skip("send"), dir.path(), 0).await;
    assert_eq!(skipped.status(), Status::Completed);
    assert_eq!(std::fs::read_to_string(dir.path().join("sent")).unwrap(), "1\n2\n3\n4\n");
}

#[tokio::test]
async fn after_a_restart_one_skip_passes_over_one_task_as_its_inputs_are_unknown() {
    let execution = Execution::new().await;
    let log = execution.log;
    let run = async |runner: Runner, is_mended: bool| {
        let work = || {
            let unrecorded = create_transient(0);
            workflow! {
                unrecorded.set(1);
                <Ralph max_iterations=3 allow_limit>
                    <Task name="send" once run={|| log.push(use_ralph().iteration())} />
                    if use_ralph().iteration() == 2 && !is_mended { <Fail /> }
                </Ralph>
            }
        };
        runner.restart(true).run(workflow! { {work()} }).await.unwrap_or_else(Outcome::from)
    };
    run(execution.runner(), false).await;
    let asked = run(execution.runner().skip("send"), true).await;
    assert!(asked.is_refused() && asked.to_string().contains("#2/Task(send)"), "{asked}");
    let both = execution.runner().skip("#1/Task(send)").skip("#2/Task(send)");
    assert_eq!(run(both, true).await.status(), Status::Completed);
    assert_eq!(log.take(), "1, 2, 3");
}

#[tokio::test]
async fn a_restart_asks_about_every_once_step_before_it_repeats_anything() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let work = || {
        let unrecorded = create_transient(0);
        workflow! {
            <Task run={|| log.push("paid")} on_finished={|()| unrecorded.set(1)} />
            for site in ["a", "b"] {
                <Task once run={async || { log.push(site); if site == "b" { fuse.blow().await } }} />
            }
        }
    };
    execution.crash(workflow! { {work()} }).await;
    let restart = || execution.runner().restart(true);
    let asked = restart().run(workflow! { {work()} }).await.unwrap_err().to_string();
    assert!(asked.contains("[a]/Task") && asked.contains("[b]/Task"), "{asked}");
    restart().skip("[a]/Task").run(workflow! { {work()} }).await.unwrap_err();
    assert_eq!(log.take(), "paid, a, b");
    restart().skip("[a]/Task").retry("[b]/Task").run(workflow! { {work()} }).await.unwrap();
    assert_eq!(log.take(), "paid, b");
    assert!(execution.notices.take().contains("[a]/Task` was skipped"));
}
