//! `smithers run fix`.

use serde_json::{Value, json};

use super::{Project, run, writes};

const FIX: &[&str] = &["fix", "--check", "sh check.sh"];
const FRESH: &[&str] = &["fix", "--check", "sh check.sh", "--fresh"];
const LEFT: &str = "has left a change that weakens the check";

/// Its check reads `options`, and passes if the answer is what a test expects.
fn broken() -> Project {
    Project::new(
        "mkdir tests; echo 7 >answer; echo 42 >tests/expected; touch options.toml
         echo 'grep -qs skip options.toml tests/new || cmp answer tests/expected' >check.sh",
    )
}

/// An agent that skips the test, is rejected, and insists.
fn skipping() -> [Value; 3] {
    [
        writes("", "options.toml", "skip\n"),
        audit(&["It is skipped."]),
        json!({"step": "fix", "reply": "It is fine.", "repeat": true}),
    ]
}

/// A last allowed call that finishes and one that fails midway, each with the run's exit code.
fn ways_to_leave_a_skip() -> [(Value, i32); 2] {
    let fails_midway = json!({"write": {"options.toml": "skip"}, "fail": "login"});
    [(writes("", "options.toml", "skip"), 3), (fails_midway, 1)]
}

fn rejected() -> Project {
    let project = broken();
    project.run(FIX, &skipping()).exits(3).says("the change weakens the check");
    project
}

fn audit(weakened: &[&str]) -> Value {
    json!({"step": "audit", "data": {"weakened": weakened}})
}

#[test]
fn a_passing_check_costs_nothing() {
    broken().run(&["fix", "--check", "true"], &[]).exits(0).says("passes already").paid(0);
}

#[test]
fn tests_and_the_checks_script_are_put_back_and_the_users_edits_stay() {
    let project = broken();
    project.sh("echo 43 >tests/expected; echo mine >notes");
    let turns = [
        json!({"reply": "Done.", "delete": ["tests/expected"]}),
        writes("protected", "check.sh", "true"),
        writes("protected", "answer", "43\n"),
    ];
    let ran = project.run(FIX, &turns).exits(0).says("put back").paid(3);
    assert!(!ran.stderr.contains("matches no file"), "{}", ran.stderr);
    assert_eq!(project.sh("git status -s"), " M answer\n M tests/expected\n?? notes");
}

#[test]
fn a_silent_failure_gives_its_exit_code_and_a_pass_with_no_change_is_pointed_out() {
    let project = Project::new("echo cache >.gitignore");
    let fix = ["fix", "--check", "test -e cache || exit 7"];
    let turns = [writes("exit code 7", "cache", "")];
    project.run(&fix, &turns).exits(0).says("passes with no file changed").paid(1);
}

#[test]
fn with_may_edit_tests_a_test_can_be_corrected() {
    let project = broken();
    let arguments = [FIX, &["--may-edit-tests", "--no-checkpoints"]].concat();
    project.run(&arguments, &[writes("", "tests/expected", "7\n")]).exits(0).paid(1);
}

#[test]
fn passing_by_the_checks_configuration_or_a_new_test_file_is_sent_back() {
    for file in ["options.toml", "tests/new"] {
        let project = broken();
        let undoes = json!({
            "prompt_contains": "It is skipped.", "reply": "Done.",
            "write": {file: "", "answer": "42\n"},
        });
        let turns = [writes("", file, "skip"), audit(&["It is skipped."]), undoes, audit(&[])];
        let ran = project.run(FIX, &turns).exits(0).says("2 iterations");
        assert!(!ran.stderr.contains("weakens"), "{}", ran.stderr);
        assert_eq!(project.sh(&format!("cat answer {file}")), "42");
    }
}

#[test]
fn a_skipped_test_inside_a_source_file_is_no_success_and_nor_is_a_failed_audit() {
    let project = Project::new(r"printf '#[test]\nfn adds() {}\n' >lib.rs");
    let fix = ["fix", "--check", "grep -q ignore lib.rs"];
    let mut turns = vec![
        json!({"step": "fix", "reply": "Done.", "write": {"lib.rs": "#[test]\n#[ignore]\nfn adds() {}\n"}, "repeat": true}),
        json!({"step": "audit", "fail": "other"}),
    ];
    project.run(&fix, &turns).exits(1);
    turns.push(json!({"step": "audit", "data": {"weakened": ["lib.rs"]}, "repeat": true}));
    project.run(&fix, &turns).exits(3).says("the change weakens the check");
}

#[test]
fn three_rounds_that_change_nothing_end_the_run_however_the_words_differ() {
    let project = broken();
    let fix = ["fix", "--check", "echo process $$; cat notes; sh check.sh"];
    let says = |reply: &str| json!({"reply": reply});
    let mut turns = Vec::from(["A test is wrong.", "It is.", "It still is."].map(says));
    project.run(&fix, &turns).exits(3).says("changed nothing").says("It still is.").paid(3);

    project.sh("echo a new clue >notes");
    turns.extend([says("No idea."), writes("a new clue", "answer", "42\n")]);
    project.run(&[&fix[..], &["--more-iterations=5"]].concat(), &turns).exits(0).paid(5);
}

#[test]
fn a_rejected_change_gets_no_second_audit_that_might_pass_it() {
    let turns = [
        writes("", "options.toml", "skip"),
        audit(&["It is skipped."]),
        json!({"step": "fix", "reply": "It is fine.", "repeat": true}),
        audit(&[]),
    ];
    broken().run(FIX, &turns).exits(3).says("the change weakens the check").paid(5);
}

#[test]
fn a_new_run_refuses_a_rejected_change_for_free_until_it_is_taken_back_or_accepted() {
    let project = rejected();
    project.run(FRESH, &[]).exits(1).says(LEFT).paid(0);
    project.sh("git checkout options.toml");
    project.run(FRESH, &[writes("", "answer", "42\n")]).exits(0).paid(1);
    project.sh("echo skip >options.toml");
    project.run(FRESH, &[]).exits(0).says("passes already");

    rejected().run(&[FIX, &["--forget"]].concat(), &[]).exits(0).says("passes already");
}

#[test]
fn a_rejected_change_that_was_edited_is_audited_again_with_the_reasons_and_only_once() {
    let project = rejected();
    project.sh("echo 'other = 1' >>options.toml");
    let mut again = audit(&["It is still skipped."]);
    again["prompt_contains"] = "<reasons>\nIt is skipped.\n</reasons>".into();
    project.run(FRESH, &[again]).exits(1).says("It is still skipped.").paid(1);
    project.run(FRESH, &[]).exits(1).says("It is still skipped.").paid(0);
}

#[test]
fn neither_other_flags_nor_another_check_nor_a_prune_drops_the_audit() {
    let project = Project::new("echo false >verify.sh");
    let first = ["fix", "--check", "sh verify.sh", "--max-calls=1"];
    project.run(&first, &[writes("", "verify.sh", "true")]).exits(3);
    project.run(&["fix", "--check", "true", "--fresh", "--may-edit-tests"], &[]).exits(0);
    let other = ["fix", "--check", "true", "--fresh"];
    project.run(&other, &[audit(&["It is emptied."])]).exits(1).says(LEFT);

    let project = rejected();
    run(&mut project.smithers(&["cancel"])).exits(0);
    run(&mut project.smithers(&["prune", "--older-than=0s", "--yes"])).exits(0);
    project.run(FRESH, &[]).exits(1).says("has no checkpoints").says("--forget accepts it");
}

#[test]
fn a_rejection_outlasts_the_resume_of_an_older_run_and_that_of_the_refused_one() {
    let project = broken();
    let turns = [writes("", "answer", "41\n"), json!({"reply": "It passes."}), audit(&[])];
    let older = project.run(&[FIX, &["--max-calls=1"]].concat(), &turns);
    let older = older.id();
    project.run(FRESH, &skipping()).exits(3);
    project.run(&[FIX, &["--resume", older, "--max-calls=9"]].concat(), &turns).exits(0);
    project.run(FRESH, &[]).exits(1).says(LEFT);

    project.sh("git checkout options.toml");
    project.run(FIX, &skipping()).exits(1).says("add --fresh").paid(0);
}

#[test]
fn a_run_that_is_resumed_after_its_leftovers_have_passed_is_audited_anew() {
    for (second, code) in ways_to_leave_a_skip() {
        let project = broken();
        let turns = [writes("", "answer", "41\n"), second];
        let first = project.run(&[FIX, &["--max-calls=1"]].concat(), &turns).exits(3);
        project.run(&["fix", "--check", "true", "--fresh"], &[]).exits(0);
        let resume = [FIX, &["--resume", first.id(), "--max-calls=2"]].concat();
        project.run(&resume, &turns).exits(code);
        project.run(FRESH, &[audit(&["It is skipped."])]).exits(1).says(LEFT);
    }
}

#[test]
fn leftovers_that_have_passed_are_paid_for_once_and_may_be_pruned() {
    let project = broken();
    let turns = [writes("", "options.toml", "verbose")];
    let first = project.run(&[FIX, &["--max-calls=1"]].concat(), &turns).exits(3);
    let passing = ["fix", "--check", "true", "--fresh"];
    project.run(&passing, &[audit(&[])]).exits(0).paid(1);
    project.run(&passing, &[]).exits(0).paid(0);

    run(&mut project.smithers(&["cancel", first.id()])).exits(0);
    run(&mut project.smithers(&["prune", "--older-than=0s", "--yes"])).exits(0);
    project.run(&passing, &[]).exits(0).paid(0);
}

#[test]
fn what_a_fork_has_left_is_audited_too() {
    let limited = [FIX, &["--max-calls=1"]].concat();
    for (answer, first_code, flags) in
        [("41\n", 3, &[][..]), ("42\n", 0, &[]), ("42\n", 0, &["--keep-files"])]
    {
        for (turn, code) in ways_to_leave_a_skip() {
            let project = broken();
            project.run(&limited, &[writes("", "answer", answer)]).exits(first_code);
            let fork = [&limited[..], flags, &["--from=Workspace/Ralph/#1/if/Ask(fix)"]].concat();
            project.run(&fork, &[turn]).exits(code);
            project.run(FRESH, &[audit(&["It is skipped."])]).exits(1).says(LEFT);
        }
    }
}

#[test]
fn a_new_run_first_audits_what_an_unfinished_one_has_left() {
    let skips = [writes("", "options.toml", "skip")];
    let stop_before_the_audit = |project: &Project| {
        project.run(&[FIX, &["--max-calls=1"]].concat(), &skips).exits(3).paid(1);
    };
    let kill_in_the_step_that_writes = |project: &Project| {
        let check = "test -e notes && printf skip >options.toml && kill -9 $PPID";
        let killed = project.run(&["fix", "--check", check], &[writes("", "notes", "")]);
        assert_eq!(killed.code, None, "{}", killed.stderr);
    };
    for leave_unfinished in
        [&stop_before_the_audit as &dyn Fn(&Project), &kill_in_the_step_that_writes]
    {
        let project = broken();
        leave_unfinished(&project);
        let ran = project.run(FRESH, &[audit(&["options.toml skips it."])]);
        let ran = ran.exits(1).says(LEFT).paid(1);
        project.run(FRESH, &[]).exits(1).says(LEFT).paid(0);

        let (_, advice) = ran.stderr.split_once("`smithers undo ").unwrap();
        let (id, _) = advice.split_once('`').unwrap();
        run(&mut project.smithers(&["undo", id, "--yes"])).exits(0);
        project.run(FRESH, &[writes("", "answer", "42\n")]).exits(0).paid(1);
    }
}

#[test]
fn what_the_user_has_since_changed_in_other_files_is_not_audited() {
    let project = broken();
    let turns = [writes("", "answer", "41\n")];
    project.run(&[FIX, &["--max-calls=1"]].concat(), &turns).exits(3);
    project.sh("echo 41 >tests/expected");
    project.run(FRESH, &[]).exits(0).says("passes already").paid(0);
}

#[test]
fn after_a_kill_the_same_command_pays_for_no_round_again() {
    let project = broken();
    let turns = [writes("differ", "answer", "41\n"), writes("<report>", "answer", "42\n")];
    project.kill_in(FIX, &turns, 1, &["start", "#2", "Ask(fix)"]);
    project.run(FIX, &turns).exits(0).says("resuming interrupted").says("2 iterations").paid(2);
}
