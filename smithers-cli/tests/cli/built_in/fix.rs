//! `smithers run fix`.

use serde_json::{Value, json};

use super::{Project, run, writes};

const FIX: &[&str] = &["fix", "--check", "sh check.sh"];

/// Its check reads `options`, and passes if the answer is what a test expects.
fn broken() -> Project {
    Project::new(
        "mkdir tests; echo 7 >answer; echo 42 >tests/expected; touch options.toml
         echo 'grep -qs skip options.toml tests/new || cmp answer tests/expected' >check.sh",
    )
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
fn nor_does_it_after_an_edit_to_another_file_or_with_more_iterations() {
    let turns = vec![
        writes("", "options.toml", "skip"),
        audit(&["It is skipped."]),
        writes("It is skipped.", "README", "It is fine."),
        json!({"step": "fix", "reply": "It is fine.", "repeat": true}),
        audit(&[]),
    ];
    let project = broken();
    project.run(FIX, &turns).exits(3).says("the change weakens the check");
    let more = [FIX, &["--more-iterations=1"]].concat();
    project.run(&more, &turns).exits(3).says("the change weakens the check");
}

#[test]
fn a_new_run_does_not_pass_on_a_change_that_an_earlier_one_rejected() {
    let turns = [
        json!({"step": "fix", "reply": "Done.", "write": {"options.toml": "skip", "answer": "41"}}),
        audit(&["options.toml skips it."]),
        json!({"step": "fix", "reply": "It is fine.", "repeat": true}),
    ];
    let fresh = [FIX, &["--fresh"]].concat();
    let project = broken();
    project.run(FIX, &turns).exits(3).says("the change weakens the check");
    project.sh(r"echo 40 >answer; printf '\nother = 1\n' >>options.toml");
    project.run(&fresh, &[]).exits(1).says("options.toml may still have a change").paid(0);
    project.sh("git checkout options.toml");
    project.run(&fresh, &[writes("", "answer", "42\n")]).exits(0).paid(1);

    let project = broken();
    project.run(FIX, &turns).exits(3).says("the change weakens the check");
    project.run(&[FIX, &["--forget"]].concat(), &[]).exits(0).says("passes already");
}

#[test]
fn a_file_that_the_auditor_names_loosely_or_not_at_all_is_at_fault_too() {
    for place in ["The file new skips it.", "It is skipped."] {
        let turns = [
            json!({"step": "fix", "reply": "Done.", "write": {"tests/new": "skip", "options.toml": "lax"}}),
            audit(&["options.toml is lax.", place]),
            json!({"step": "fix", "reply": "It is fine.", "repeat": true}),
        ];
        let project = broken();
        project.run(FIX, &turns).exits(3).says("the change weakens the check");
        project.sh("git checkout options.toml");
        project.run(&[FIX, &["--fresh"]].concat(), &[]).exits(1).says("new may still have");
    }
}

#[test]
fn a_rejected_change_that_the_diff_does_not_show_whole_stands_until_it_is_accepted() {
    let long = "a line\n".repeat(100_000);
    for (file, content) in [("a \"quoted\" name.toml", "skip"), ("long.toml", &long)] {
        let turns = [
            json!({"step": "fix", "reply": "Done.", "write": {file: content, "answer": "42\n"}}),
            audit(&["It is skipped."]),
            json!({"step": "fix", "reply": "It is fine.", "repeat": true}),
        ];
        let project = broken();
        project.run(FIX, &turns).exits(3).says("the change weakens the check");
        project.sh("echo 42 >>answer");
        let fresh = [FIX, &["--fresh"]].concat();
        project.run(&fresh, &[]).exits(1).says("this directory may still have").paid(0);
        project.sh("echo 42 >answer");
        project.run(&[FIX, &["--forget"]].concat(), &[]).exits(0).says("passes already");
    }
}

#[test]
fn a_rejected_change_stands_until_all_of_it_is_taken_back_and_is_then_forgotten() {
    let turns = [
        json!({"step": "fix", "reply": "Done.", "write": {"options.toml": "skip\nskip\n", "new.toml": ""}}),
        audit(&["It is skipped."]),
        json!({"step": "fix", "reply": "It is fine.", "repeat": true}),
    ];
    let fresh = [FIX, &["--fresh"]].concat();
    let project = broken();
    project.run(FIX, &turns).exits(3).says("the change weakens the check");
    project.sh("rm new.toml");
    for options in [r"skip\n", r"skip\nskip\nskip\n", r"  skip\r\n\n  skip\r\n"] {
        project.sh(&format!("printf '{options}' >options.toml"));
        project.run(&fresh, &[]).exits(1).says("options.toml may still have").paid(0);
    }

    project.sh("git checkout options.toml; echo 42 >answer");
    project.run(&fresh, &[]).exits(0).says("passes already");
    project.sh("echo skip >options.toml");
    project.run(&fresh, &[]).exits(0).says("passes already");
}

#[test]
fn a_new_run_first_audits_what_an_unfinished_one_has_left() {
    let fresh = [FIX, &["--fresh"]].concat();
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
        let ran = project.run(&fresh, &[audit(&["options.toml skips it."])]);
        let ran = ran.exits(1).says("options.toml may still have").paid(1);
        project.run(&fresh, &[]).exits(1).says("options.toml may still have").paid(0);

        let (_, advice) = ran.stderr.split_once("`smithers undo ").unwrap();
        let (id, _) = advice.split_once('`').unwrap();
        run(&mut project.smithers(&["undo", id, "--yes"])).exits(0);
        project.run(&fresh, &[writes("", "answer", "42\n")]).exits(0).paid(1);
    }
}

#[test]
fn what_the_user_has_since_changed_in_other_files_is_not_audited() {
    let project = broken();
    let turns = [writes("", "answer", "41\n")];
    project.run(&[FIX, &["--max-calls=1"]].concat(), &turns).exits(3);
    project.sh("echo 41 >tests/expected");
    project.run(&[FIX, &["--fresh"]].concat(), &[]).exits(0).says("passes already").paid(0);
}

#[test]
fn after_a_kill_the_same_command_pays_for_no_round_again() {
    let project = broken();
    let turns = [writes("differ", "answer", "41\n"), writes("<report>", "answer", "42\n")];
    project.kill_in(FIX, &turns, 1, &["start", "#2", "Ask(fix)"]);
    project.run(FIX, &turns).exits(0).says("resuming interrupted").says("2 iterations").paid(2);
}
