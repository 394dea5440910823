//! SIGKILL at random moments, on real processes and a real file.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use smithers::db::{Db, Error, Status, locate};
use smithers_testkit::Sandbox;
use sqlx::{Connection, SqliteConnection};

use crate::program::*;

const LANES: u32 = 4;

/// Each piece of work logs its name, and has a child that would outlive it.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.fake("work", r#"sleep 600 >/dev/null 2>&1 & echo $! >>pids; echo $$ >>pids; echo "$1" >>log; sleep 0.01; kill $!; echo "$1""#);
    // A continued conversation is not given its prompt again.
    let claude = format!(
        r#"id=$(echo "$*" | grep -oE '[0-9a-f]{{8}}-[0-9a-f-]{{27}}' | head -1)
        name=$(head -1 | grep -oE 'agent-[0-9]-[0-9]' | head -1)
        [ -z "$name" ] || ln -sf "$name" "talk-$id"
        name=$(readlink "talk-$id") || {{ echo "No conversation found with session ID: $id" >&2; exit 1; }}
        reply=$(work "$name")
        {CLAUDE_RESULT}"#
    );
    sandbox.fake("claude", &claude);
    sandbox
}

fn expected() -> Vec<String> {
    let items = |round| {
        (0..3).flat_map(move |item| ["agent", "build"].map(|kind| format!("{kind}-{round}-{item}")))
    };
    let all = (1..=2).flat_map(|round| items(round).chain([format!("check-{round}")]));
    all.collect::<BTreeSet<_>>().into_iter().collect()
}

/// The results that the run has recorded, and whether it has completed.
async fn recorded(sandbox: &Sandbox) -> (Vec<String>, bool) {
    let path = locate(&sandbox.dir());
    if let Err(Error::Missing { .. }) = Db::open_existing(&path).await {
        return (Vec::new(), false);
    }
    let mut file = SqliteConnection::connect(path.to_str().unwrap()).await.unwrap();
    let check = sqlx::query_scalar("PRAGMA integrity_check").fetch_all(&mut file).await;
    assert_eq!(check.ok(), Some(vec!["ok".to_owned()]));
    file.close().await.unwrap();
    match &executions(sandbox).await[..] {
        [] => (Vec::new(), false),
        [only] => {
            let results = latest(sandbox).await.state().get("results").await.unwrap();
            (results.unwrap_or_default(), only.status == Status::Completed)
        }
        several => panic!("a kill led to a second execution: {several:?}"),
    }
}

fn wait_for_children_to_die(sandbox: &Sandbox) {
    let pids = sandbox.read("project/pids").unwrap_or_default();
    let mut ps = std::process::Command::new("ps");
    // This process is listed too, which shows that `ps` understood.
    let pids = pids.lines().fold(std::process::id().to_string(), |all, pid| all + "," + pid);
    ps.args(["-o", "args=", "-p", &pids]);
    wait_until("no child is alive", || {
        let listed = Ran::from(ps.output().unwrap()).expect(0).stdout;
        !listed
            .lines()
            .any(|line| line == "sleep 600" || line.contains(sandbox.path("bin").to_str().unwrap()))
    });
}

/// Takes one execution to its end, and says how often it was killed on the way.
async fn survive(random: &mut fastrand::Rng, whole_run: Duration) -> u32 {
    let sandbox = project();
    let calls = |name: &String| log(&sandbox).iter().filter(|call| *call == name).count();
    let (mut kills, mut finished) = (0, BTreeMap::new());
    loop {
        let running = start(&mut program(&sandbox, "test-crashes", &[]));
        // Later starts get longer, so that a machine that has become slow still gets to the end.
        std::thread::sleep((whole_run * (8 + kills) / 24).mul_f64(random.f64()));
        let ran = running.kill();
        assert!(matches!(ran.code, None | Some(0)), "{}", ran.stderr);
        kills += u32::from(ran.code.is_none());

        let (mut results, is_complete) = recorded(&sandbox).await;
        assert!(is_complete || ran.code.is_none());
        assert!(finished.keys().all(|name| results.contains(name)), "a result was lost");
        for name in &results {
            assert_eq!(*finished.entry(name.clone()).or_insert(calls(name)), calls(name), "{name}");
        }
        // Half of the resumes begin while the last run's children may still be dying.
        if is_complete || random.bool() {
            wait_for_children_to_die(&sandbox);
        }
        if is_complete {
            results.sort();
            assert_eq!(results, expected());
            return kills;
        }
    }
}

#[test]
fn kills_lose_nothing_repeat_nothing_and_leave_no_child() {
    survives_kills(24);
}

#[test]
#[ignore = "slow"]
fn nor_do_two_hundred_kills() {
    survives_kills(200);
}

fn survives_kills(count: u32) {
    let sandbox = project();
    let mut command = program(&sandbox, "test-crashes", &[]);
    let began = Instant::now();
    run(&mut command).expect(0);
    let whole_run = began.elapsed();

    let lane = |seed: u32| async move {
        let (mut random, mut kills) = (fastrand::Rng::with_seed(seed.into()), 0);
        while kills < count / LANES {
            kills += survive(&mut random, whole_run).await;
        }
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    std::thread::scope(|scope| {
        for seed in 0..LANES {
            let (runtime, lane) = (&runtime, &lane);
            scope.spawn(move || runtime.block_on(lane(seed)));
        }
    });
}
