//! `--from` and the files.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use smithers_testkit::{Repository, Sandbox};

use crate::program::*;

/// A repository in which the cases' middle step runs `script`, which is kept outside it.
fn repository(set_up: &str, script: &str) -> (Sandbox, Repository) {
    let sandbox = Sandbox::new();
    sandbox.write("project/middle.sh", ". ~/middle.sh");
    sandbox.write("home/middle.sh", script);
    let repository = Repository::new(&sandbox, set_up);
    (sandbox, repository)
}

fn from_middle(sandbox: &Sandbox, name: &str, flags: &[&str]) -> Ran {
    run(case(sandbox, &[name, "--from", "middle"]).args(flags))
}

#[tokio::test]
async fn from_takes_back_that_step_and_later_ones_and_keep_files_does_not() {
    let (sandbox, repository) = repository("echo a >a", "echo middle >>log; rm a; echo bad >b");
    run(&mut case(&sandbox, &["steps"])).expect(0);
    repository.sh("echo mine >mine");
    sandbox.write("home/middle.sh", "echo again >>log");
    from_middle(&sandbox, "steps", &[]).expect(0).says("the changes to 3 files are taken back");
    assert_eq!(log(&sandbox), ["first", "again", "last plain"]);
    assert_eq!(repository.sh("cat a mine; test ! -e b"), "a\nmine");

    from_middle(&sandbox, "steps", &["--keep-files"]).expect(0).says("files stay as they are");
    assert_eq!(log(&sandbox)[3..], ["again", "last plain"]);
    assert!(executions(&sandbox).await[0].launch.as_ref().unwrap().args == ["steps"]);
}

#[tokio::test]
async fn an_overlap_makes_no_fork_and_the_original_of_a_fork_is_not_resumed() {
    let (sandbox, repository) = repository("echo a >a", "echo bad >a; echo new >b; false");
    run(&mut case(&sandbox, &["steps"])).expect(1);
    repository.sh("echo mine >a");
    from_middle(&sandbox, "steps", &[]).expect(2).says("`a`").says("`--keep-files`");
    assert_eq!(repository.sh("cat a b"), "mine\nnew");
    let [original] = &executions(&sandbox).await[..] else { panic!("it forked") };

    repository.sh("echo bad >a");
    sandbox.write("home/middle.sh", "true");
    let command = format!("smithers undo {} --return", original.id);
    from_middle(&sandbox, "steps", &[]).expect(0).says(&command);
    run(&mut case(&sandbox, &["steps", "--resume", &original.id])).expect(2).says(&command);
}

#[test]
fn from_changes_no_file_on_another_branch_than_the_run_left() {
    let (sandbox, repository) = repository("true", "echo 1 >b");
    run(&mut case(&sandbox, &["steps"])).expect(0);
    repository.sh("git switch -qc other");
    from_middle(&sandbox, "steps", &[]).expect(2).says("is no longer on `main`");
    assert_eq!(repository.sh("cat b; git switch -q main"), "1");
    from_middle(&sandbox, "steps", &[]).expect(0).says("taken back: `b`, `log`");
}

#[test]
fn a_workflow_of_tasks_takes_no_checkpoint() {
    let (sandbox, repository) = repository("true", "true");
    start_until(&sandbox, &mut case(&sandbox, &["blocked"]), "blocked").kill();
    assert_eq!(repository.sh("test -d .git/smithers && find .git -name '*-checkpoints'"), "");
}

#[test]
fn a_run_whose_checkpoints_are_gone_is_forked_only_with_its_files_kept() {
    let (sandbox, repository) = repository("true", "echo 1 >>b");
    run(&mut case(&sandbox, &["steps"])).expect(0);
    repository.sh("rm -r .git/smithers/*-checkpoints");
    from_middle(&sandbox, "steps", &[]).expect(2).says("are gone");
    from_middle(&sandbox, "steps", &["--keep-files"]).expect(0);
    assert_eq!(repository.sh("cat b"), "1\n1");
}

#[tokio::test]
async fn a_run_with_no_checkpoints_forks_and_says_that_its_files_stay() {
    let (sandbox, repository) = repository("true", "echo 1 >>b");
    run(&mut case(&sandbox, &["steps"])).expect(0);
    let db = latest(&sandbox).await;
    let ids = db.changes().await.unwrap().iter().map(|row| row.id).collect();
    db.hold().await.unwrap().delete(ids).await.unwrap();
    from_middle(&sandbox, "steps", &[]).expect(0).says("stay as they are, since it has no check");
    assert_eq!(repository.sh("cat b"), "1\n1");
}

const BAD: &str = "echo bad >>one; echo bad >answer; echo junk >junk";
const GOOD: &str = "ls | xargs >~/seen; cat one >>~/seen; echo good >answer";

#[track_caller]
fn assert_only_the_good_attempt_landed(sandbox: &Sandbox, repository: &Repository) {
    assert_eq!(sandbox.read("home/seen").unwrap(), "middle.sh one\n1\n");
    let state = "git status --porcelain; ls | xargs; cat one answer; git branch";
    assert_eq!(repository.sh(state), "answer middle.sh one\n1\ngood\n* main");
}

#[test]
fn from_a_step_in_a_failed_worktree_runs_on_that_steps_files() {
    let (sandbox, repository) = repository("true", &format!("{BAD}; false"));
    run(&mut case(&sandbox, &["worktree"])).expect(1);
    sandbox.write("home/middle.sh", GOOD);
    from_middle(&sandbox, "worktree", &[]).expect(0);
    assert_only_the_good_attempt_landed(&sandbox, &repository);
}

#[test]
fn from_a_step_in_a_landed_worktree_makes_it_again_whatever_became_of_the_commit() {
    for since in ["true", "git reset -q --hard HEAD^", "git revert --no-edit HEAD"] {
        let (sandbox, repository) = repository("true", BAD);
        run(&mut case(&sandbox, &["worktree"])).expect(0);
        let landed = repository.sh("git log -1 --format='%h %s'");
        repository.sh(since);
        sandbox.write("home/middle.sh", GOOD);
        let fork = from_middle(&sandbox, "worktree", &[]).expect(0);
        assert_only_the_good_attempt_landed(&sandbox, &repository);
        if since == "true" {
            fork.says(&landed);
        }
    }
}

#[test]
fn from_makes_a_worktree_again_whose_folder_had_a_number() {
    let (sandbox, repository) = repository("true", "false");
    run(&mut case(&sandbox, &["worktree"])).expect(1);
    sandbox.write("home/middle.sh", BAD);
    run(&mut case(&sandbox, &["worktree", "--fresh"])).expect(0).says("set aside");
    repository.sh("rm -r ../worktrees; git worktree prune; git branch -qD work-earlier-1");
    sandbox.write("home/middle.sh", GOOD);
    from_middle(&sandbox, "worktree", &[]).expect(0);
    assert_only_the_good_attempt_landed(&sandbox, &repository);
}

#[test]
fn from_makes_a_worktree_again_after_the_repository_has_moved() {
    let (sandbox, repository) = repository("true", BAD);
    run(&mut case(&sandbox, &["worktree"])).expect(0);
    repository.sh("mv ../project ../moved");
    sandbox.write("home/middle.sh", GOOD);
    let mut fork = case(&sandbox, &["worktree", "--from", "middle"]);
    run(fork.current_dir(sandbox.path("moved"))).expect(0);
    std::fs::rename(sandbox.path("moved"), sandbox.path("project")).unwrap();
    assert_only_the_good_attempt_landed(&sandbox, &repository);
}

#[test]
fn a_fork_keeps_what_others_landed_and_its_worktree_is_made_again_only_once() {
    let others = "(cd ~/../project; echo 1 >theirs; git add theirs; git commit -qm Theirs)";
    let (sandbox, repository) = repository("true", &format!("{BAD}; {others}"));
    run(&mut case(&sandbox, &["worktree"])).expect(0);
    sandbox.write("home/middle.sh", GOOD);
    from_middle(&sandbox, "worktree", &[]).expect(0);
    assert_eq!(repository.sh("git ls-files | xargs"), "answer middle.sh one theirs");

    sandbox.write("home/middle.sh", "echo 2 >two; false");
    from_middle(&sandbox, "worktree", &[]).expect(1);
    repository.sh("rm -r ../worktrees");
    run(&mut case(&sandbox, &["worktree"])).expect(1).says("is gone");
}

const FILES: &str = "echo log >.gitignore; mkdir d; for n in $(seq 30); do seq $n 99 >d/$n; done
                     echo file >shape";
/// It can be repeated, as a step that is killed is.
const REWRITE: &str = "test -e ~/idle && exit
    for n in 1 2 3 4 5 6 7 8 9; do rm -f d/$n; echo new >d/1$n; echo new >d/2$n; done
    test -d shape || rm -f shape; mkdir -p shape/in; echo new >shape/in/file";

/// The checksum of each file, by its path.
fn files(repository: &Repository) -> BTreeMap<String, String> {
    let sums = repository.sh("find . -name .git -prune -o -type f ! -name log -exec cksum {} +");
    let pairs = sums.lines().map(|line| line.rsplit_once(' ').unwrap());
    pairs.map(|(sum, path)| (path.to_owned(), sum.to_owned())).collect()
}

/// Each round kills a run, and then the fork that takes its changes back.
async fn survives_kills(rounds: u32) {
    let (sandbox, repository) = repository(FILES, REWRITE);
    let mut random = fastrand::Rng::with_seed(7);
    let staging = sandbox.path("project/.smithers-take-back");
    let original = files(&repository);
    let mut work = case(&sandbox, &["steps"]);
    let mut go_back = case(&sandbox, &["steps", "--from", "middle"]);
    let began = Instant::now();
    run(&mut work).expect(0);
    let length = began.elapsed();
    let rewritten = files(&repository);

    let mut half_restored = 0;
    for round in 0..rounds {
        sandbox.write("home/idle", "");
        let mut fork = start(&mut go_back);
        if round % 3 == 0 {
            std::thread::sleep(length.mul_f64(random.f64()));
        } else {
            // Left to chance, few kills would come while files are staged or moved.
            let sign = if round % 3 == 1 { &staging } else { &sandbox.path("project/d/1") };
            while !sign.exists() && !fork.has_ended() {
                std::thread::yield_now();
            }
            std::thread::sleep(Duration::from_micros(random.u64(..600)));
        }
        fork.kill();
        let now = files(&repository);
        for (path, sum) in &now {
            let is_whole = [&original, &rewritten].iter().any(|it| it.get(path) == Some(sum));
            assert!(is_whole, "round {round}: `{path}` is neither old nor new");
        }
        let mut lasting = original.keys().filter(|path| rewritten.contains_key(*path));
        assert!(lasting.all(|path| now.contains_key(path)), "round {round}: a file is lost");
        half_restored += u32::from(now != original && now != rewritten);
        run(&mut go_back).expect(0);
        assert_eq!(files(&repository), original, "round {round}");
        assert_eq!(repository.sh("ls -A | xargs"), ".git .gitignore d log middle.sh shape");

        repository.sh("rm ~/idle");
        let earlier_runs = executions(&sandbox).await.len();
        let running = start(&mut work);
        std::thread::sleep(length.mul_f64(random.f64()));
        running.kill();
        let runs = executions(&sandbox).await;
        if runs.len() == earlier_runs || !runs[0].status.is_final() {
            run(&mut work).expect(0);
        }
        assert_eq!(files(&repository), rewritten, "round {round}");
    }
    println!("{half_restored} of {rounds} forks were killed with only some files back");
}

#[tokio::test]
async fn a_kill_during_a_checkpoint_or_a_restore_loses_no_file() {
    survives_kills(3).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn two_hundred_kills_during_checkpoints_and_restores_lose_no_file() {
    survives_kills(100).await;
}
