//! A resume in a directory that is on another branch than the run left it on.

use std::fs::File;
use std::process::Command;

use smithers::db::engine::branch_record;
use smithers::db::locate;
use smithers_testkit::{Repository, Sandbox};

use crate::program::*;

/// A repository on `main`, in which the cases' middle step runs `script`.
fn repository(script: &str) -> (Sandbox, Repository) {
    let sandbox = with_middle(script);
    let repository = Repository::new(&sandbox, "true");
    (sandbox, repository)
}

async fn execution_id(sandbox: &Sandbox) -> String {
    executions(sandbox).await.remove(0).id
}

/// A person could not switch branch in the instant after a kill, but a test can.
async fn wait_for_the_record(sandbox: &Sandbox) {
    let path = branch_record(&locate(&sandbox.dir()), &execution_id(sandbox).await);
    let record = File::open(path).unwrap();
    wait_until("the branch is recorded", || record.try_lock().is_ok());
    record.unlock().unwrap();
}

/// Runs the command that `ran` printed last.
fn follow_advice(sandbox: &Sandbox, ran: &Ran) -> Ran {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", ran.stderr.lines().next_back().unwrap()]);
    run(&mut confined(sandbox, shell))
}

#[test]
fn the_same_command_is_refused_on_another_branch_and_resumes_back_on_its_own() {
    for (switch, now) in [("-c other", "the branch `other`"), ("--detach", "a detached HEAD")] {
        let (sandbox, repository) = repository("test -e go");
        run(&mut case(&sandbox, &["steps"])).expect(1);
        repository.sh(&format!("touch go; git switch -q {switch}"));
        for flags in [&["steps"][..], &["steps", "--from", "middle"]] {
            run(&mut case(&sandbox, flags))
                .expect(2)
                .says(&format!("was left on the branch `main`, and this directory is on {now}"))
                .says("`git switch main`");
        }
        assert_eq!(log(&sandbox), ["first", "middle"]);

        repository.sh("git switch -q main");
        run(&mut case(&sandbox, &["steps"])).expect(0);
        assert_eq!(log(&sandbox), ["first", "middle", "middle", "last plain"]);
    }
}

#[test]
fn the_summarys_command_keeps_the_guard_and_the_refusals_command_accepts_the_branch() {
    let (sandbox, repository) = repository("test -e go");
    let failed = run(&mut case(&sandbox, &["steps"])).expect(1);
    repository.sh("git switch -qc other");
    let refused = follow_advice(&sandbox, &failed).expect(2);
    assert_eq!(log(&sandbox), ["first", "middle"]);

    follow_advice(&sandbox, &refused).expect(1).says("this directory is on the branch `other`");
    repository.sh("touch go");
    follow_advice(&sandbox, &failed).expect(0);
    assert_eq!(log(&sandbox), ["first", "middle", "middle", "middle", "last plain"]);
}

#[test]
fn the_refusal_does_not_advise_going_back_to_a_branch_that_is_gone() {
    let (sandbox, repository) = repository("test -e go");
    run(&mut case(&sandbox, &["steps"])).expect(1);
    repository.sh("touch go; git branch -m renamed");
    let refused = run(&mut case(&sandbox, &["steps"])).expect(2).says("was renamed or deleted");
    assert!(!refused.stderr.contains("git switch"), "{}", refused.stderr);
    follow_advice(&sandbox, &refused).expect(0);
}

#[test]
fn a_new_execution_starts_on_any_branch() {
    let (sandbox, repository) = repository("test -e go");
    run(&mut case(&sandbox, &["steps"])).expect(1);
    repository.sh("touch go; git switch -qc other");
    run(&mut case(&sandbox, &["steps", "--fresh"])).expect(0);
    repository.sh("git switch -q main");
    run(&mut case(&sandbox, &["steps"])).expect(0);
}

#[tokio::test]
async fn a_switch_after_a_kill_in_the_middle_of_a_step_is_refused() {
    let (sandbox, repository) = repository(HOLD);
    start_until(&sandbox, &mut case(&sandbox, &["steps"]), "middle").kill();
    wait_for_the_record(&sandbox).await;
    repository.sh("touch go; git switch -qc other");
    run(&mut case(&sandbox, &["steps"])).expect(2).says("was left on the branch `main`");
}

#[test]
fn a_run_whose_own_step_switched_branch_resumes_even_if_it_was_killed_in_that_step() {
    let (sandbox, repository) =
        repository(&format!("git switch -qC own; echo switched >>log; {HOLD}"));
    start_until(&sandbox, &mut case(&sandbox, &["steps"]), "switched").kill();
    repository.sh("touch go");
    run(&mut case(&sandbox, &["steps"])).expect(0).says("resuming");
}

#[tokio::test]
async fn the_branch_is_recorded_while_a_step_runs_in_case_the_recorder_dies_too() {
    let (sandbox, _repository) = repository(&format!("git switch -qc own; {HOLD}"));
    let _running = start_until(&sandbox, &mut case(&sandbox, &["steps"]), "middle");
    let path = branch_record(&locate(&sandbox.dir()), &execution_id(&sandbox).await);
    wait_until("the switch is recorded", || {
        std::fs::read_to_string(&path).unwrap().ends_with("refs/heads/own\n")
    });
}

#[test]
fn a_run_whose_own_task_switched_branch_belongs_to_the_new_one() {
    let (sandbox, repository) = repository("test -e go");
    let command = || program(&sandbox, "test-endings", &["switching-task"]);
    run(&mut command()).expect(1);
    repository.sh("touch go; git switch -q main");
    run(&mut command()).expect(2).says("was left on the branch `own`");
    repository.sh("git switch -q own");
    run(&mut command()).expect(0);
}

#[test]
fn another_branch_is_accepted_only_if_all_open_work_is_in_worktrees() {
    let (sandbox, repository) = repository("");
    let command = || program(&sandbox, "test-endings", &["worktree"]);
    run(&mut command()).expect(1);
    repository.sh("git switch -qc other");
    run(&mut command()).expect(2);

    repository.sh("git switch -q main; touch ~/in-place");
    run(&mut command()).expect(1);
    repository.sh("git switch -q other; touch ~/in-worktree");
    run(&mut command()).expect(0).says("all its open work is in worktrees");
}
