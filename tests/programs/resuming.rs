//! Which execution a command line runs.

use rustix::process::Signal;
use smithers::db::{Status, locate};
use smithers_testkit::Sandbox;

use crate::program::*;

const FAIL: &str = "test -e go";

#[tokio::test]
async fn the_same_command_resumes_until_it_completes_and_then_starts_anew() {
    let sandbox = with_middle(FAIL);
    run(&mut case(&sandbox, &["steps"])).expect(1);
    sandbox.write("project/go", "");
    run(&mut case(&sandbox, &["--label=plain", "--max-cost", "9", "steps"]))
        .expect(0)
        .says("resuming failed execution")
        .says("1 step, 0 tokens, cost $0.00 so far");
    assert_eq!(log(&sandbox), ["first", "middle", "middle", "last plain"]);

    run(&mut case(&sandbox, &["steps"])).expect(0);
    assert_eq!(log(&sandbox)[4..], ["first", "middle", "last plain"]);
    assert_eq!(executions(&sandbox).await.len(), 2);
}

#[tokio::test]
async fn fresh_starts_over_and_the_stored_command_resumes_by_a_short_id() {
    let sandbox = with_middle(FAIL);
    run(&mut case(&sandbox, &["steps", "--label", "x y", "--fresh"])).expect(1);
    run(&mut case(&sandbox, &["steps", "--label", "x y", "--fresh"])).expect(1);
    let older = executions(&sandbox).await.remove(1);
    let launch = older.launch.unwrap();
    assert_eq!(launch.args, ["steps", "--label", "x y"]);

    sandbox.write("project/go", "");
    let mut stored = confined(&sandbox, std::process::Command::new(launch.exe));
    run(stored.current_dir(launch.dir).args(launch.args).args(["--resume", &older.id[..6]]))
        .expect(0);
    assert_eq!(log(&sandbox)[4..], ["middle", "last x y"]);
    let statuses: Vec<_> = executions(&sandbox).await.iter().map(|run| run.status).collect();
    assert_eq!(statuses, [Status::Failed, Status::Completed]);
}

#[tokio::test]
async fn resume_takes_changed_parameters_but_no_unknown_foreign_or_finished_execution() {
    let sandbox = with_middle(FAIL);
    run(&mut case(&sandbox, &["steps"])).expect(1);
    let id = &executions(&sandbox).await[0].id;
    run(&mut case(&sandbox, &["steps", "--resume", "uuu"])).expect(2).says("no execution `uuu`");
    run(&mut program(&sandbox, "fix_tests", &["--resume", id]))
        .expect(2)
        .says("belongs to the workflow `test_cases::cases`");

    sandbox.write("project/go", "");
    let resume = || run(&mut case(&sandbox, &["steps", "--label=new", "--resume", id]));
    resume().expect(0).says(r#"are now case="steps" label="new""#);
    resume().expect(2).says("has already ended as completed");
    assert_eq!(log(&sandbox), ["first", "middle", "middle", "last plain"]);
}

#[tokio::test]
async fn a_scripted_run_and_a_real_run_never_resume_each_other() {
    let sandbox = with_middle(FAIL);
    sandbox.write("project/script.json", "[]");
    let dry = ["steps", "--agent-script", "script.json"];
    run(&mut case(&sandbox, &dry)).expect(1);
    run(&mut case(&sandbox, &["steps"])).expect(1);
    let [real, scripted] = &executions(&sandbox).await[..] else { panic!("two executions") };
    run(&mut case(&sandbox, &["steps", "--resume", &scripted.id]))
        .expect(2)
        .says("is a scripted run");
    run(case(&sandbox, &dry).args(["--resume", &real.id])).expect(2).says("has real agents");
    assert_eq!(log(&sandbox), ["first", "middle", "first", "middle"]);
}

#[test]
fn bad_arguments_are_refused_before_anything_is_created() {
    let sandbox = Sandbox::new();
    for (arguments, message) in [
        (&["--max-cots", "5"][..], "--max-cost"),
        (&["--max-cost", "NaN"], "an amount above zero"),
        (&["--max-agents", "0"], "--max-agents"),
        (&["--timeout", "90"], "such as 90s"),
        (&["--agent-script", "absent.json"], "absent.json"),
        (&["--fresh", "--resume", "a"], "cannot be used with"),
        (&["--resume", "a"], "needs an earlier run"),
        (&["--from", "first"], "needs an earlier run"),
        (&["--more-iterations", "2"], "needs an earlier run"),
    ] {
        run(case(&sandbox, &["steps"]).args(arguments)).expect(2).says(message);
        assert_eq!(sandbox.dir().read_dir().unwrap().count(), 0, "{arguments:?}");
    }
}

#[test]
fn a_flag_for_a_resume_starts_nothing_new() {
    let sandbox = with_middle("");
    run(&mut case(&sandbox, &["steps"])).expect(0);
    for flag in ["--more-iterations=2", "--retry=middle", "--skip=middle"] {
        run(&mut case(&sandbox, &["steps", flag])).expect(2).says("no unfinished execution");
    }
    assert_eq!(log(&sandbox).len(), 3);
}

#[test]
fn a_once_step_that_was_cut_short_waits_for_a_decision() {
    for (flag, expected) in
        [("--retry", &["middle", "middle", "last"][..]), ("--skip", &["middle", "last"])]
    {
        let sandbox = with_middle(HOLD);
        start_until(&sandbox, &mut case(&sandbox, &["once"]), "middle").kill();
        run(&mut case(&sandbox, &["once"])).expect(2).says("refused").says("--skip");
        sandbox.write("project/go", "");
        run(&mut case(&sandbox, &["once", flag, "depoly"])).expect(2).says("Command(deploy)");
        run(&mut case(&sandbox, &["once", flag, "deploy"])).expect(0);
        assert_eq!(log(&sandbox), expected);
    }
}

#[test]
fn a_shortened_path_decides_a_once_step_only_if_it_fits_no_other() {
    let sandbox = with_middle(HOLD);
    let skip = |step| case(&sandbox, &["sites", "--skip", step]);
    start_until(&sandbox, &mut case(&sandbox, &["sites"]), "middle").kill();
    start_until(&sandbox, &mut skip("[a] › Command"), "middle").kill();
    sandbox.write("project/go", "");
    run(&mut skip("[b] › Command")).expect(2).says("names 2 steps").says("[b]/Try/Command");
    run(&mut skip("[b]/Try/Command")).expect(0);
    assert_eq!(log(&sandbox), ["middle", "first", "middle"]);
}

#[test]
fn a_step_that_cannot_be_skipped_is_not_run_instead() {
    let sandbox = with_middle(FAIL);
    run(&mut case(&sandbox, &["steps"])).expect(1);
    run(&mut case(&sandbox, &["steps", "--skip", "middle"])).expect(2).says("not marked `once`");
    assert_eq!(log(&sandbox), ["first", "middle"]);
}

#[tokio::test]
async fn from_forks_once_however_often_the_command_is_repeated() {
    let sandbox = with_middle("test ! -e broken");
    run(&mut case(&sandbox, &["steps"])).expect(0);
    let original = executions(&sandbox).await.remove(0);
    let from = |step| run(&mut case(&sandbox, &["steps", "--from", step, "--keep-files"]));
    from("nothing").expect(2).says("Command(last)");

    sandbox.write("project/broken", "");
    from("first").expect(1).says("the files stay as they are");
    from("first").expect(1).says("going on with the unfinished fork");
    run(&mut case(&sandbox, &["steps"])).expect(1);
    assert_eq!(log(&sandbox)[3..], ["first", "middle", "middle", "middle"]);
    assert_eq!(executions(&sandbox).await.len(), 2);

    std::fs::remove_file(sandbox.path("project/broken")).unwrap();
    from("middle").expect(0).says("forked from");
    assert_eq!(log(&sandbox)[7..], ["middle", "last plain"]);
    assert_eq!(executions(&sandbox).await[2], original);
}

#[test]
fn from_lists_the_steps_that_a_name_could_mean() {
    let sandbox = Sandbox::new();
    run(&mut case(&sandbox, &["large"])).expect(0);
    let from = |step| run(&mut case(&sandbox, &["large", "--from", step, "--keep-files"]));
    from("Command").expect(2).says("names 20 steps").says("for/[18]/Command");
    from("[18]/Command").expect(0);
    assert_eq!(log(&sandbox)[20..], ["18", "19"]);
}

#[tokio::test]
async fn of_processes_that_start_or_resume_together_one_runs() {
    let sandbox = with_middle(HOLD);
    for round in 1..=2 {
        let mut rivals: Vec<_> = (0..6).map(|_| start(&mut case(&sandbox, &["steps"]))).collect();
        wait_until("one is left", || {
            for loser in rivals.extract_if(.., Running::has_ended) {
                loser.finish().expect(2).says("is already running in process");
            }
            rivals.len() <= 1
        });
        let mut owner = rivals.remove(0);
        wait_until("the middle step runs", || log(&sandbox).len() == 1 + round);

        owner.signal(Signal::STOP);
        let pid = owner.child().id();
        run(&mut case(&sandbox, &["steps"])).expect(2).says(&format!("in process {pid};"));
        owner.signal(Signal::CONT);
        if round == 2 {
            sandbox.write("project/go", "");
            owner.finish().expect(0);
        }
    }
    assert_eq!(log(&sandbox), ["first", "middle", "middle", "last plain"]);
    assert_eq!(executions(&sandbox).await.len(), 1);
}

#[test]
fn two_runs_in_one_directory_keep_their_own_keys() {
    let sandbox = with_middle(HOLD);
    let begin = |label| start_until(&sandbox, &mut case(&sandbox, &["steps", label]), "middle");
    let runs = ["--label=a", "--label=b"].map(begin);
    sandbox.write("project/go", "");
    runs.into_iter().for_each(|running| _ = running.finish().expect(0));
    let mut ends = log(&sandbox).split_off(4);
    ends.sort();
    assert_eq!(ends, ["last a", "last b"]);
}

#[test]
fn git_neither_stages_nor_cleans_the_database() {
    let sandbox =
        with_middle("git add -A && git ls-files >../staged && git clean -fdxq; test -e go");
    run(confined(&sandbox, std::process::Command::new("git")).arg("init")).expect(0);
    run(&mut case(&sandbox, &["steps"])).expect(1).says("Command(middle) at");
    assert_eq!(sandbox.read("staged").unwrap(), "log\nmiddle.sh\n");
    assert!(locate(&sandbox.dir()).starts_with(sandbox.path("project/.git")));

    sandbox.write("project/go", "");
    run(&mut case(&sandbox, &["steps"])).expect(0);
    assert_eq!(log(&sandbox), ["first", "middle", "middle", "last plain"]);
}

#[test]
fn from_a_phase_forks_before_its_first_step() {
    let sandbox = with_middle("");
    run(&mut case(&sandbox, &["phases"])).expect(0);
    run(&mut case(&sandbox, &["phases", "--from", "ship", "--keep-files"]))
        .expect(0)
        .says("before match/ship;");
    assert_eq!(log(&sandbox), ["first", "pack", "middle", "pack", "middle"]);
}

#[test]
fn the_flag_that_a_refusal_offers_works_after_a_phase_was_renamed() {
    let sandbox = with_middle(HOLD);
    start_until(&sandbox, &mut case(&sandbox, &["phases"]), "middle").kill();
    let renamed = |flags: &[&str]| run(case(&sandbox, &["phases"]).env("PHASE", "new").args(flags));
    renamed(&[]).expect(2).says("--skip 'match/new/Command~3'");
    renamed(&["--skip", "match/new/Command~3"]).expect(0);
    assert_eq!(log(&sandbox), ["first", "pack", "middle"]);
}

#[test]
fn from_names_a_let_by_its_variable() {
    let sandbox = Sandbox::new();
    run(&mut case(&sandbox, &["bound"])).expect(0);
    let from = |variable| run(&mut case(&sandbox, &["bound", "--from", variable, "--keep-files"]));
    from("_tests").expect(0).says("just before match/Parallel;");
    assert_eq!(log(&sandbox), ["plan", "lint", "test", "lint", "test"]);
    from("_plan").expect(0);
    assert_eq!(log(&sandbox)[5..], ["plan", "lint", "test"]);
}
