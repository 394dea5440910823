//! `smithers run plan`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Project, approves, run, writes};
use crate::sandbox::Running;

const PLAN: &[&str] = &["plan", "../TODO.md", "--check", "test ! -e broken"];
const BRANCH: &str = "smithers/todo";

fn with_plan(plan: &str) -> Project {
    let project = Project::new("echo notes >notes");
    project.sandbox.write("TODO.md", plan);
    project
}

/// The turns that do each of these items, which are one word long, and approve them.
fn does(items: &[&str]) -> Vec<Value> {
    let turn = |item: &&str| writes(&format!("Implement ticket {item}-"), item, item);
    [vec![approves()], items.iter().map(turn).collect()].concat()
}

#[test]
fn items_land_in_order_on_their_own_branch_and_the_checkout_stays_as_it_was() {
    let project = with_plan("- [ ] b\n- [x] done\n- [ ] a\n");
    project.sh("echo mine >>notes; touch loose");
    let untidy = ["plan", "../TODO.md", "--check", "date >report"];
    project
        .run(&untidy, &does(&["a", "b"]))
        .exits(0)
        .says("uncommitted changes")
        .paid(4)
        .says("tickets on the branch `smithers/todo`: 2");

    assert_eq!(project.log(BRANCH), "Start, b, a");
    assert_eq!(project.sh(&format!("git ls-tree --name-only {BRANCH} | xargs")), "a b notes");
    assert_eq!(
        project.sh("git status -s; git branch"),
        " M notes\n?? loose\n* main\n  smithers/todo"
    );
}

#[test]
fn an_approval_is_not_asked_beside_the_objection_of_an_earlier_round() {
    let project = with_plan("- [ ] a\n");
    let mends = json!({"prompt_contains": "fails", "reply": "Done.", "delete": ["broken"]});
    let breaks = json!({"reply": "Done.", "write": {"a": "a", "broken": ""}});
    let mut command =
        project.scripted(&[PLAN, &["--approve"]].concat(), &[breaks, mends, approves()]);
    let mut running = Running(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut log = BufReader::new(running.0.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("Land a-")));

    run(&mut project.smithers(&["wait"])).exits(5);
    let shown = run(&mut project.smithers(&["show"])).exits(0).stdout;
    assert!(!shown.contains("has not landed"), "{shown}");
    run(&mut project.smithers(&["approve"])).exits(0);
    run(&mut project.smithers(&["wait"])).exits(0);
    assert_eq!(project.log(BRANCH), "Start, a");
}

#[test]
#[ignore = "slow"]
fn a_second_night_pays_only_for_what_is_new() {
    let project = with_plan("## Now\n- [ ] a\n- [ ] b\n- [ ] c\n");
    project.run(PLAN, &does(&["a", "b", "c"])).exits(0).paid(6);
    project.run(PLAN, &[]).exits(0).paid(0);

    project.sandbox.write("TODO.md", "## Soon\r\n1. [ ] d\r\n2. [ ] c\r\n3. [X] b\r\n4. [ ] a");
    project.run(PLAN, &does(&["d"])).exits(0).says("\"c\" landed in an earlier run").paid(2);
    assert_eq!(project.log(BRANCH), "Start, a, b, c, d");

    project.sandbox.write("TODO.md", "- [ ] a\n  In capitals.\n- [ ] c\n");
    project.run(PLAN, &[writes("In capitals.", "a", "A"), approves()]).exits(0).paid(2);
}

#[test]
#[ignore = "slow"]
fn work_that_was_squashed_in_is_not_paid_for_again_but_work_that_was_discarded_is() {
    let project = with_plan("- [ ] a\n- [ ] b\n");
    let turns =
        [writes("ticket a-", "notes", "a\n"), writes("ticket b-", "notes", "b\n"), approves()];
    project.run(PLAN, &turns).exits(0);
    project.sh(&format!("git branch -D {BRANCH}"));
    project.run(PLAN, &turns).exits(0).paid(4);

    project.sh(&format!("git merge --squash {BRANCH}; git commit -m All; git branch -D {BRANCH}"));
    project.sandbox.write("TODO.md", "- [ ] a\n- [ ] b\n- [ ] c\n");
    project.run(PLAN, &does(&["c"])).exits(0).paid(2);
    assert_eq!(project.log(BRANCH), "Start, All, c");

    project.sh(&format!("git merge {BRANCH}; git revert --no-edit HEAD"));
    project.run(PLAN, &does(&["c"])).exits(0).paid(2);
}

#[test]
fn a_resume_after_a_kill_reads_the_plan_again() {
    let project = with_plan("- [ ] a\n- [ ] b\n- [ ] c\n");
    let turns = does(&["a", "b", "d"]);
    project.kill_in(PLAN, &turns, 2, &["start", "[b-", "Ask(implement)"]);
    project.sandbox.write("TODO.md", "- [ ] d\n- [x] a\n- [ ] b\n");
    run(&mut project.smithers(&["resume"])).exits(0).paid(6);
    assert_eq!(project.log(BRANCH), "Start, a, b, d");
}

#[test]
fn an_item_that_is_removed_while_the_run_is_stopped_does_not_land() {
    let project = with_plan("- [ ] a\n- [ ] b\n");
    let turns = does(&["a", "b"]);
    project.kill_in(PLAN, &turns, 0, &["start", "Ask(review)"]);
    project.sandbox.write("TODO.md", "- [ ] b\n");
    project.run(PLAN, &turns).exits(0).says("so it was dropped");
    assert_eq!(project.log(BRANCH), "Start, b");
}

#[test]
fn an_item_that_changes_nothing_holds_up_the_rest_until_it_is_ticked() {
    let project = with_plan("- [ ] idle\n- [ ] next\n");
    let mut turns = does(&["next"]);
    turns.push(json!({"prompt_contains": "ticket idle-", "reply": "It is done.", "repeat": true}));
    project.run(PLAN, &turns).exits(3).says("changes nothing").says("It is done.").paid(2);
    assert_eq!(project.log(BRANCH), "Start");

    project.sandbox.write("TODO.md", "- [x] idle\n- [ ] next\n");
    project.run(PLAN, &turns).exits(0).paid(4);
    assert_eq!(project.log(BRANCH), "Start, next");
}

#[test]
fn a_round_that_changes_nothing_is_the_last_although_the_checks_output_varies() {
    let project = with_plan("- [ ] a\n");
    let plan = ["plan", "../TODO.md", "--check", "echo process $$; test ! -e broken"];
    let turns = [writes("", "broken", ""), json!({"reply": "I cannot.", "repeat": true})];
    project.run(&plan, &turns).exits(3).says("changed nothing").paid(2);
}

#[test]
fn a_rejected_change_is_not_reviewed_twice_and_an_edited_item_goes_on_from_it() {
    let project = with_plan("- [ ] a\n");
    let turns = [
        json!({"step": "review", "data": {"feedback": "Too short.", "approved": false}}),
        json!({"prompt_contains": "Add more.", "reply": "Done.", "write": {"more": "more"}}),
        json!({"step": "implement", "reply": "Done.", "write": {"a": "a"}, "repeat": true}),
        approves(),
    ];
    project.run(PLAN, &turns).exits(3).says("the reviewer wrote: Too short.");
    assert_eq!(project.log(BRANCH), "Start");

    project.sandbox.write("TODO.md", "- [ ] a\n  Add more.\n");
    project.run(PLAN, &turns).exits(0);
    assert_eq!(project.sh(&format!("git ls-tree --name-only {BRANCH} | xargs")), "a more notes");
}

#[test]
fn a_repair_that_a_long_diff_hides_gets_a_review_of_its_own() {
    let project = with_plan("- [ ] a\n");
    let turns = [
        json!({"step": "review", "data": {"feedback": "Mend z.", "approved": false}}),
        writes("Mend z.", "z", &"right\n".repeat(30_000)),
        json!({"step": "implement", "reply": "Done.", "write": {
            "long": "a line\n".repeat(30_000), "z": "wrong\n".repeat(30_000),
        }}),
        approves(),
    ];
    project.run(PLAN, &turns).exits(0).paid(4);
    assert_eq!(project.log(BRANCH), "Start, a");
}

#[test]
fn a_reviewer_that_fails_lands_nothing_and_a_resume_asks_only_the_reviewer() {
    let project = with_plan("- [ ] a\n");
    let turns = [vec![json!({"step": "review", "fail": "other"})], does(&["a"])].concat();
    project.run(PLAN, &turns).exits(1);
    assert_eq!(project.log(BRANCH), "Start");
    project.run(PLAN, &turns).exits(0).paid(3);
}

#[test]
fn a_plan_with_no_open_item_is_named() {
    for plan in ["", "# Plan\n- a\n", "- [x] a\n", r#"{"userStories": []}"#] {
        with_plan(plan).run(PLAN, &[]).exits(1).says("has no open item").says(" 0 steps");
    }
    with_plan("").run(&["plan", "absent.md"], &[]).exits(1).says("cannot read the plan");
}

#[test]
fn a_check_that_passes_only_in_the_checkout_stops_the_run_until_the_worktree_has_all_it_needs() {
    let project = with_plan("- [ ] a\n");
    project.sh("echo .env >.git/info/exclude; touch .env helper");
    let plan = ["plan", "../TODO.md", "--check", "ls .env helper"];
    let turns = does(&["a"]);
    let ran = project.run(&plan, &turns).exits(1).says("passes in your checkout").paid(0);
    ran.says(r#"lacks the ignored ".env""#).says(r#"uncommitted changes to "helper""#);

    project.sh("git add helper; git commit -m Helper");
    project.run(&plan, &turns).exits(1).paid(0);
    run(&mut project.smithers(&["resume", "--copy", ".env"])).exits(0).paid(2);
    assert_eq!(project.log(BRANCH), "Start, Helper, a");
}

#[test]
fn stories_of_a_prd_land_by_priority_into_the_named_branch_and_the_agent_cannot_tick_them() {
    let prd = json!({"project": "Shop", "branchName": "ralph/shop", "userStories": [
        {"id": "US-001", "title": "b", "acceptanceCriteria": ["It is bold"], "priority": 2, "passes": false},
        {"id": "US-002", "title": "a", "priority": 1, "passes": false},
        {"id": "US-003", "title": "c", "priority": 3, "passes": true},
    ]});
    let project = Project::new(&format!("echo '{prd}' >prd.json"));
    let ticks =
        json!({"prompt_contains": "ticket a-", "reply": "Done.", "write": {"prd.json": "{}"}});
    let turns = [ticks, writes("protected", "a", "a"), writes("It is bold", "b", "b"), approves()];
    project.run(&["plan", "prd.json", "--check=true", "--into=main"], &turns).exits(0).paid(5);
    assert_eq!(project.log("main"), "Start, a, b");
    assert_eq!(project.sh("git status -s; cat prd.json"), prd.to_string());
}

#[test]
fn a_subject_that_the_hook_refuses_is_reworded() {
    let project = with_plan("- [ ] a\n");
    project.sh(
        "cd .git/hooks; printf '#!/bin/sh\ngrep -q ^feat: $1' >commit-msg; chmod +x commit-msg",
    );
    let turns = [does(&["a"]), vec![json!({"step": "reword", "data": {"subject": "feat: a"}})]];
    project.run(&[PLAN, &["--no-checkpoints"]].concat(), &turns.concat()).exits(0).paid(3);
    assert_eq!(project.log(BRANCH), "Start, feat: a");
}

#[test]
fn a_pull_request_that_could_not_be_opened_is_named_before_any_work() {
    let arguments = [PLAN, &["--pull-request"]].concat();
    with_plan("- [ ] a\n").run(&arguments, &does(&["a"])).exits(1).says("remote").paid(0);
}
