//! The second night: what a program remembers, and the flags that bear on it.

use smithers_testkit::Sandbox;

use crate::program::*;

/// Runs the plan `units`, and gives those that were worked on.
#[track_caller]
fn night(sandbox: &Sandbox, units: &str, flags: &[&str], code: i32) -> String {
    sandbox.write("project/plan", &units.replace(' ', "\n"));
    sandbox.write("project/log", "");
    run(case(sandbox, &["plan"]).args(flags)).expect(code);
    log(sandbox).join(" ")
}

#[test]
fn a_longer_plan_pays_only_for_its_new_unit_whatever_the_parameters() {
    let sandbox = Sandbox::new();
    assert_eq!(night(&sandbox, "a b c", &[], 0), "a b c");
    assert_eq!(night(&sandbox, "a b c d", &[], 0), "d");
    assert_eq!(night(&sandbox, "a b c d e", &["--label", "other"], 0), "e");
}

#[test]
fn fresh_keeps_what_a_failed_run_did_and_forget_starts_over() {
    let sandbox = Sandbox::new();
    sandbox.write("project/fail-b", "");
    assert_eq!(night(&sandbox, "a b", &[], 1), "a b");
    assert_eq!(night(&sandbox, "a b", &["--fresh"], 1), "b");
    assert_eq!(night(&sandbox, "a b", &["--forget"], 1), "a b");
    // The flag is not stored, so this resumes.
    assert_eq!(night(&sandbox, "a b", &[], 1), "b");
    assert_eq!(night(&sandbox, "a b", &["--forget", "--resume", "x"], 2), "");
}

#[test]
fn a_scripted_run_neither_uses_nor_changes_what_real_runs_remember() {
    let sandbox = Sandbox::new();
    let script = sandbox.write("script.json", "[]");
    let scripted = ["--agent-script", script.to_str().unwrap()];
    assert_eq!(night(&sandbox, "a", &[], 0), "a");
    assert_eq!(night(&sandbox, "a b", &[scripted[0], scripted[1], "--forget"], 0), "a b");
    assert_eq!(night(&sandbox, "a b", &[], 0), "b");
}

#[test]
fn projects_that_share_a_database_remember_apart() {
    let sandboxes = [Sandbox::new(), Sandbox::new()];
    let database = sandboxes[0].path("shared.db");
    let flags = ["--db", database.to_str().unwrap()];
    for expected in ["a", ""] {
        for sandbox in &sandboxes {
            assert_eq!(night(sandbox, "a", &flags, 0), expected);
        }
    }
}

#[test]
fn what_a_fork_takes_back_is_no_longer_remembered() {
    let sandbox = Sandbox::new();
    assert_eq!(night(&sandbox, "a b c", &[], 0), "a b c");
    sandbox.write("project/fail-b", "");
    run(&mut case(&sandbox, &["plan", "--from", "[b]/if/Command"])).expect(1);
    std::fs::remove_file(sandbox.path("project/fail-b")).unwrap();
    assert_eq!(night(&sandbox, "a b c", &["--fresh"], 0), "b c");
}
