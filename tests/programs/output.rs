//! What is printed off a terminal, and readers that misbehave.

use std::io::Read;

use smithers_testkit::Sandbox;

use crate::program::*;

#[test]
fn a_failure_ends_with_its_place_its_cause_its_output_and_the_command_that_resumes() {
    let sandbox = with_middle(r"printf 'one\n\033[31mtwo\033]0;title\007\n'; test -e go");
    let ran = run(&mut case(&sandbox, &["steps", "--label", "a b"]))
        .expect(1)
        .says("start match/Command(first)\n")
        .says("done  match/Command(first) (")
        .says("fail  match/Command(middle) (")
        .says("\nmatch/Command(middle) at tests/programs/workflows/cases.rs:16\n")
        .says("  one\n  two");
    assert!(!ran.stderr.contains(['\x1b', '\x07']), "{:?}", ran.stderr);
    assert_eq!(ran.stdout, "");

    sandbox.write("project/go", "");
    let mut shell = confined(&sandbox, std::process::Command::new("sh"));
    run(shell.args(["-c", ran.stderr.lines().last().unwrap()])).expect(0);
    assert_eq!(log(&sandbox), ["first", "middle", "middle", "last a b"]);
}

#[test]
fn a_call_with_no_price_has_an_unknown_cost() {
    let sandbox = Sandbox::new();
    sandbox.fake("claude", CLAUDE_RESULT);
    run(&mut case(&sandbox, &["agent"])).expect(0).says("2 steps, 0 tokens, cost unknown\n");
}

#[test]
fn quiet_says_only_what_went_wrong() {
    let sandbox = with_middle("test -e go");
    sandbox.write("project/.gitignore", "log\n");
    let failed = run(&mut case(&sandbox, &["steps", "--quiet"])).expect(1);
    assert!(failed.stderr.starts_with("failed after"), "{}", failed.stderr);
    sandbox.write("project/go", "");
    assert_eq!(run(&mut case(&sandbox, &["steps", "--quiet"])).expect(0).stderr, "");
}

#[test]
fn json_keeps_stdout_for_events_and_ends_with_the_outcome() {
    let sandbox = with_middle(r"printf '\302\233red'");
    let ran = run(&mut case(&sandbox, &["chatter", "--json"])).expect(0).says("out out ");
    let events = ran.events();
    assert_eq!(events[0]["event"], "started");
    assert_eq!(events.iter().filter(|event| event["event"] == "step_ended").count(), 302);
    assert!(events.iter().any(|event| event["entry"]["text"] == "\u{9b}red"));
    assert!(!ran.stdout.contains('\u{9b}'));
    let outcome = events.last().unwrap();
    assert_eq!((&outcome["status"], &outcome["iterations"]), (&"completed".into(), &300.into()));

    let refused = run(&mut case(&sandbox, &["chatter", "--json", "--resume", "uuu"])).expect(2);
    assert_eq!(refused.events()[0]["status"], "refused");
}

#[test]
fn closed_output_kills_nothing() {
    let sandbox = with_middle(HOLD);
    let mut running = start_until(&sandbox, &mut case(&sandbox, &["chatter"]), "middle");
    (running.child().stdout, running.child().stderr) = (None, None);
    sandbox.write("project/go", "");
    running.finish().expect(0);
    assert_eq!(log(&sandbox), ["middle", "last"]);
}

#[test]
#[ignore = "slow"]
fn a_stuck_reader_stalls_nothing() {
    let sandbox = with_middle("");
    let mut running = start_until(&sandbox, &mut case(&sandbox, &["chatter"]), "last");
    wait_until("it has ended", || running.has_ended());
    running.finish().expect(0);
}

#[test]
#[ignore = "slow"]
fn a_flood_reaches_a_reader_whole_and_a_stuck_one_is_told_what_it_lost() {
    let sandbox = Sandbox::new();
    assert_eq!(run(&mut case(&sandbox, &["flood"])).expect(0).stdout.len(), 30_000_000);

    let mut running = start_until(&sandbox, &mut case(&sandbox, &["flood"]), "last");
    let mut text = String::new();
    running.child().stdout.take().unwrap().read_to_string(&mut text).unwrap();
    assert!(text.contains("bytes were not read in time]\n") && text.ends_with(" 29999\n"));
    assert!(text.lines().all(|line| line.len() == 999 || line.starts_with('[')));
}

#[test]
fn the_summary_repeats_a_lasting_notice_unless_the_log_ends_with_it() {
    let sandbox = with_middle("sleep 0.01");
    sandbox.write("project/.gitignore", "log\n");
    run(&mut case(&sandbox, &["steps"])).expect(0);
    for (flags, code, times) in [(&[][..], 0, 2), (&["--quiet"], 0, 1), (&["--timeout=1ns"], 3, 1)]
    {
        let ran = run(case(&sandbox, &["steps", "--from", "last"]).args(flags)).expect(code);
        assert_eq!(ran.stderr.matches("forked from").count(), times, "{}", ran.stderr);
    }
}
