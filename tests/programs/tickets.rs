//! The `tickets` example on a real repository.

use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use smithers_testkit::{Repository, Sandbox};

use crate::program::{program, run, start};

/// No conflict markers, no port used twice, and every file that another needs.
const CHECK: &str = r#"! grep -rq '^<<<<<<<' --exclude-dir=.git . &&
    test -z "$(cat *.port 2>/dev/null | sort | uniq -d)" &&
    for needed in $(cat ./*.needs 2>/dev/null); do test -e "./$needed.needs" || exit 1; done"#;

fn plan(tickets: &[(&str, &[&str])]) -> Value {
    let ticket = |(id, needs): &(&str, &[&str])| json!({"id": id, "title": format!("Do {id}"), "description": "", "needs": needs});
    json!({"step": "plan", "data": {"tickets": tickets.iter().map(ticket).collect::<Vec<_>>()}})
}

fn implement(id: &str, file: &str, text: &str) -> Value {
    let prompt = format!("Implement ticket {id}:");
    json!({"prompt_contains": prompt, "reply": "Done.", "write": {file: text}, "delay_ms": 20})
}

fn reject(id: &str, times: u32) -> Value {
    let (prompt, data) =
        (format!("on ticket {id}:"), json!({"approved": false, "feedback": "No tests."}));
    json!({"step": "review", "prompt_contains": prompt, "data": data, "times": times})
}

fn tickets(sandbox: &Sandbox, mut script: Vec<Value>) -> Command {
    script.push(
        json!({"step": "review", "data": {"approved": true, "feedback": ""}, "repeat": true}),
    );
    let script = sandbox.write("script.json", &json!(script).to_string());
    let mut command = program(sandbox, "tickets", &["--goal", "Build it", "--check", CHECK]);
    command.arg("--agent-script").arg(script);
    command
}

#[test]
fn the_right_commits_land_once_each_however_often_it_is_killed() {
    let sandbox = Sandbox::new();
    let repo = Repository::new(&sandbox, "echo none >colours; echo notes >notes");
    repo.sh("git config --unset smithers.worktrees; echo mine >>notes");
    let plain: [(&str, &[&str]); 6] = [
        ("top", &["left", "right"]),
        ("left", &["base"]),
        ("right", &["base"]),
        ("base", &[]),
        ("--force", &[]),
        ("blocked", &["hopeless"]),
    ];
    // The rivals come first, so that each starts before the other lands.
    let others = ["red", "blue", "web", "api", "picky", "hopeless"].map(|id| (id, &[][..]));
    let mut script =
        vec![plan(&[others, plain].concat()), reject("picky", 1), reject("hopeless", 5)];
    for (id, needs) in plain {
        script.push(implement(id, &format!("{id}.needs"), &format!("{}\n", needs.join(" "))));
    }
    for id in ["red", "blue"] {
        script.extend([id, "red and blue"].map(|text| implement(id, "colours", text)));
    }
    for id in ["web", "api"] {
        script.extend(["80\n", "81\n"].map(|port| implement(id, &format!("{id}.port"), port)));
    }
    script.extend(["draft", "final"].map(|text| implement("picky", "picky", text)));
    script.extend((1..=5).map(|round| implement("hopeless", "hopeless", &round.to_string())));
    let mut command = tickets(&sandbox, script);

    let seed = std::env::var("SMITHERS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, mut kills) = (fastrand::Rng::with_seed(seed), 0);
    while kills < 40 {
        let running = start(&mut command);
        std::thread::sleep(Duration::from_millis(random.u64(..600)));
        if running.kill().code.is_some() {
            break;
        }
        kills += 1;
    }
    assert!(kills > 0);
    let ran = run(&mut command)
        .expect(3)
        .says(
            r#""hopeless" did not land; it last came back because "the reviewer wrote: No tests.""#,
        )
        .says(r#""blocked" did not land; it waits on {"hopeless"}"#)
        .says("kept `ticket/hopeless` in");
    assert_eq!(ran.stderr.matches("did not land").count(), 2, "{}", ran.stderr);

    assert_eq!(
        repo.sh("git log --format=%s | sed 's/Do //' | sort | paste -sd' '"),
        "--force Start api base blue left picky red right top web"
    );
    assert_eq!(repo.sh("cat colours picky; sort *.port"), "red and bluefinal80\n81");
    assert_eq!(repo.sh("git status --porcelain; cat notes"), " M notes\nnotes\nmine");
    assert_eq!(repo.sh("git branch --format='%(refname:short)'"), "main\nticket/hopeless");
    assert_eq!(
        repo.sh(
            "cat ../home/.local/share/smithers/worktrees/*/*/hopeless; git worktree list | wc -l"
        )
        .replace(' ', ""),
        "52"
    );
    repo.sh(&format!(
        "git fsck --no-dangling && git clone -q . ../copy && cd ../copy &&
         for commit in $(git rev-list HEAD); do git checkout -q $commit && ({CHECK}) || exit 1; done"
    ));
}

#[test]
fn a_cycle_of_dependencies_fails() {
    let sandbox = Sandbox::new();
    let repo = Repository::new(&sandbox, "touch notes");
    let script = vec![
        plan(&[("hen", &["egg"]), ("egg", &["hen"]), ("free", &[])]),
        implement("free", "free", ""),
    ];
    let mut command = tickets(&sandbox, script);
    // The variables that a hook passes on must not redirect git.
    command.env("GIT_DIR", sandbox.path("tmp")).env("GIT_INDEX_FILE", sandbox.path("tmp/index"));
    run(&mut command).expect(1).says(r#""hen" did not land; it waits on {"egg"}"#);
    assert_eq!(repo.sh("git log --format=%s; git status --porcelain"), "Do free\nStart");
    let events = run(command.arg("--json")).expect(1).stdout;
    let outcome = events.lines().last().unwrap();
    assert!(outcome.contains(r#"\"egg\" did not land"#), "{outcome}");
}

#[tokio::test]
async fn with_approve_nothing_lands_until_a_person_agrees() {
    let sandbox = Sandbox::new();
    let repo = Repository::new(&sandbox, "touch notes");
    let mut second = implement("one", "one", "shorter");
    second["prompt_contains"] = "denied: Too long.".into();
    let script = vec![plan(&[("one", &[])]), implement("one", "one", "long"), second];
    let mut running = start(tickets(&sandbox, script).args(["--approve", "--json"]));
    let events =
        std::io::BufRead::lines(std::io::BufReader::new(running.child().stdout.take().unwrap()));
    let mut answers =
        [json!({"approved": false, "note": "Too long."}), json!({"approved": true})].into_iter();
    for event in events.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()) {
        if event["event"] == "wait_started" {
            assert_eq!(repo.sh("git log --format=%s"), "Start");
            let (request, value) = (event["request"].as_i64().unwrap(), answers.next().unwrap());
            let answer = smithers::db::Message::Answer { request, value };
            crate::program::latest(&sandbox).await.inbox().send(answer).await.unwrap();
        }
    }
    running.finish().expect(0);
    assert_eq!((answers.len(), repo.sh("cat one").as_str()), (0, "shorter"));
}
