//! A repository that is moved or copied while a run in it is unfinished.

use std::process::Command;

use smithers_testkit::{Repository, Sandbox};

use crate::program::*;

/// Worktrees outside the repository, and inside it.
const PLACES: [&str; 2] = ["../home/worktrees", "trees"];

/// A run that has failed in its worktree, after writing `one`. Its resume writes `two`.
fn failed_in_a_worktree(place: &str) -> (Sandbox, Repository) {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "echo '. ~/middle.sh' >middle.sh");
    repository.sh(&format!("git config smithers.worktrees {place}"));
    sandbox.write("home/middle.sh", "false");
    run(&mut case(&sandbox, &["worktree"])).expect(1);
    sandbox.write("home/middle.sh", "echo 2 >two");
    (sandbox, repository)
}

fn run_in(sandbox: &Sandbox, dir: &str, arguments: &[&str]) -> Ran {
    run(case(sandbox, arguments).current_dir(sandbox.path(dir)))
}

fn sh_in(sandbox: &Sandbox, dir: &str, script: &str) -> String {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]);
    run(confined(sandbox, shell).current_dir(sandbox.path(dir))).expect(0).stdout
}

/// Every file of the original repository and of its worktree.
fn original(sandbox: &Sandbox) -> String {
    let worktree = "$(git for-each-ref --format='%(worktreepath)' refs/heads/work)";
    let script =
        format!("test -e {worktree}/one && find . {worktree} -type f -exec cksum {{}} + | sort");
    sh_in(sandbox, "project", &script)
}

#[test]
fn a_moved_repository_resumes_with_the_same_command() {
    for place in PLACES {
        let (sandbox, repository) = failed_in_a_worktree(place);
        repository.sh("git switch -qc other; mv ../project ../moved");
        run_in(&sandbox, "moved", &["worktree"]).expect(0).says("resuming ");
        let state = "git ls-tree --name-only main | xargs; git worktree list | wc -l";
        assert_eq!(sh_in(&sandbox, "moved", state), "middle.sh one two\n1\n");
    }
}

#[test]
fn a_moved_repository_keeps_what_it_remembers() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "echo a >plan");
    run(&mut case(&sandbox, &["plan"])).expect(0);
    repository.sh("echo b >>plan; mv ../project ../moved");
    run_in(&sandbox, "moved", &["plan"]).expect(0);
    assert_eq!(sandbox.read("moved/log").unwrap(), "a\nb\n");
}

#[test]
fn a_run_in_a_copy_never_touches_the_original_which_can_still_resume() {
    let ways: [(&[&str], &str); 3] =
        [(&[], "resuming "), (&["--fresh"], "set aside"), (&["--from", "first"], "forked from")];
    for place in PLACES {
        for (flags, words) in ways {
            let (sandbox, repository) = failed_in_a_worktree(place);
            repository.sh("cp -a ../project ../copy");
            let before = original(&sandbox);
            run_in(&sandbox, "copy", &[&["worktree"], flags].concat()).expect(0).says(words);
            assert_eq!(sh_in(&sandbox, "copy", "cat one two"), "1\n2\n");
            assert_eq!(original(&sandbox), before, "{place} {flags:?}");
            run(&mut case(&sandbox, &["worktree"])).expect(0);
            assert_eq!(repository.sh("cat one two"), "1\n2");
        }
    }
}

#[test]
fn going_back_in_a_copy_takes_back_the_files_of_the_copy() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "echo 'echo x >>made' >middle.sh");
    run(&mut case(&sandbox, &["steps"])).expect(0);
    repository.sh("cp -a ../project ../copy; echo 'echo y >>made' >../copy/middle.sh");
    run_in(&sandbox, "copy", &["steps", "--from", "middle"]).expect(0);
    assert_eq!(repository.sh("cat made ../copy/made"), "x\ny");
}

#[test]
fn a_copy_does_not_take_the_files_of_a_worktree_that_the_original_has_moved_on_from() {
    let (sandbox, repository) = failed_in_a_worktree(PLACES[0]);
    repository.sh("cp -a ../project ../copy");
    run(&mut case(&sandbox, &["worktree"])).expect(0);
    sandbox.write("home/middle.sh", "echo later >one; false");
    run(&mut case(&sandbox, &["worktree"])).expect(1);
    let before = original(&sandbox);
    run_in(&sandbox, "copy", &["worktree"]).expect(1).says("is gone");
    assert_eq!(original(&sandbox), before);
}

#[test]
fn a_copy_does_not_land_in_a_checkout_of_the_originals() {
    let (sandbox, repository) = failed_in_a_worktree(PLACES[0]);
    repository
        .sh("git switch -qc other; git worktree add -q ../linked main; cp -a ../project ../copy");
    run_in(&sandbox, "copy", &["worktree"]).expect(1).says("it belongs to another");
    assert_eq!(repository.sh("git log --format=%s main; ls ../linked"), "Start\nmiddle.sh");
}

#[test]
fn a_copy_leaves_the_remnants_of_a_kill_in_the_original_alone() {
    let (sandbox, repository) = failed_in_a_worktree(PLACES[0]);
    repository.sh(
        r#"printf '{"locks":["%s/.git/index.lock"],"update":null}' "$PWD" >.git/smithers/git/change.json
           touch .git/index.lock; cp -a ../project ../copy"#,
    );
    let before = original(&sandbox);
    run_in(&sandbox, "copy", &["worktree"]).expect(0);
    assert_eq!(original(&sandbox), before);
}

#[test]
fn a_database_that_is_named_inside_the_repository_follows_a_move_and_a_copy() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(
        &sandbox,
        "echo 'echo x >>made; test -e ~/go' >middle.sh; echo runs >.gitignore",
    );
    repository.sh("mkdir runs");
    let steps = ["steps", "--db", "runs/my.db"];
    run(&mut case(&sandbox, &steps)).expect(1);
    sandbox.write("home/go", "");
    repository.sh("cp -a ../project ../copy; mv ../project ../moved");
    run_in(&sandbox, "moved", &steps).expect(0).says("resuming ");
    run_in(&sandbox, "copy", &[&steps[..], &["--from", "middle"]].concat()).expect(0);
    assert_eq!(sh_in(&sandbox, "copy", "cat made; echo; cat ../moved/made"), "x\n\nx\nx\n");
}
