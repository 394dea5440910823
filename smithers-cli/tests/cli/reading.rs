//! What the commands print.

use insta::assert_snapshot;
use serde_json::json;

use crate::recorded::night;
use crate::sandbox::Sandbox;

#[tokio::test]
async fn runs_are_listed_and_shown_and_a_dead_one_is_interrupted() {
    assert_snapshot!(night().await.session(&["ls", "ls -n 1", "show", "show done2", "show done1"]));
}

#[tokio::test]
async fn tasks_logs_and_reports() {
    assert_snapshot!(night().await.session(&[
        "tasks",
        "tasks done2 --step Command",
        "logs done2",
        "logs done2 -f --step Command",
        "logs done2 --task 7 --json",
        "reports done2",
        "reports",
    ]));
}

#[tokio::test]
async fn state_and_its_history() {
    assert_snapshot!(night().await.session(&[
        "state get",
        "state get notes",
        "state history",
        "state history phase -n 1 --json",
        "state snapshot --at 2",
    ]));
}

#[tokio::test]
async fn listings_as_json() {
    let sandbox = night().await;
    assert_snapshot!(sandbox.session(&[
        "show --json",
        "tasks --json -n 1",
        "reports done2 --json"
    ]));
    assert_eq!(sandbox.json("ls --json")[0]["status"], "interrupted");
    assert_eq!(sandbox.json("state get --json")["notes"], json!(["日本語", "\u{9b}31m"]));
    assert_eq!(sandbox.json("state history nothing --json"), json!([]));
}

#[tokio::test]
async fn mistakes_are_named() {
    assert_snapshot!(night().await.session(&[
        "show done",
        "show %",
        "cancel ",
        "logs --task 999",
        "logs --step Nothing",
        "state get nothing",
        "state set phase {\"a\":",
        "state replay 999",
        "state restore nothing.json",
        "answer yes",
        "answer killed --request 22",
        "approve --request 3",
        "approve done1",
        "cancel done1",
        "resume done1",
    ]));
}

#[test]
fn reading_never_creates_a_database() {
    let sandbox = Sandbox::new();
    for line in ["ls", "show", "state set a 1", "ui", "prune --yes", "ls --db other.db"] {
        assert!(sandbox.line(line).starts_with("error: there is no Smithers database"), "{line}");
    }
    assert!(sandbox.line("completions zsh").starts_with("#compdef smithers"));
    assert_eq!(sandbox.dir.path().read_dir().unwrap().count(), 0);
}
