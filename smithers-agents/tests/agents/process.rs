use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use smithers_agents::limits::MAX_OUTPUT_BYTES;
use smithers_agents::process::{Captured, Ending, Env, Process, Supervision};
use smithers_testkit::{Sandbox, is_running};

use crate::eventually;

/// Leaves a child that ignores SIGTERM in the group and, where those can be followed, another in its own session.
const STUBBORN: &str = r#"
    trap '' TERM
    sleep 600 & echo $! >>pids
    if [ -e /proc/self/environ ]; then setsid sleep 600 & echo $! >>pids; fi
    echo $$ >>pids; touch ready; wait"#;

fn shell_in(sandbox: &Sandbox, line: &str) -> Process {
    Process::shell(line).with_dir(sandbox.dir())
}

async fn capture(process: Process) -> Captured {
    process.capture(&Supervision::default()).await.unwrap()
}

async fn ready(sandbox: &Sandbox) {
    eventually("the script starts", || sandbox.read("project/ready").is_some()).await;
}

fn survivors(sandbox: &Sandbox) -> usize {
    sandbox.read("project/pids").unwrap().lines().filter(|pid| is_running(pid)).count()
}

#[tokio::test]
async fn output_is_merged_in_order_and_lossy() {
    let run = capture(Process::shell(r"echo 1; echo 2 >&2; printf '3\377'; exit 4")).await;
    assert_eq!((run.output.as_str(), run.ending), ("1\n2\n3\u{fffd}", Ending::Exited(4)));
    let apart = Process::shell("echo 1; echo 2 >&2")
        .capture_apart(100, &Supervision::default())
        .await
        .unwrap();
    assert_eq!((apart.output.as_str(), apart.stderr.as_str()), ("1\n", "2\n"));
}

#[tokio::test]
async fn large_input_is_echoed_without_deadlock_and_capped() {
    let stdin = format!("start{}end", "x".repeat(8 << 20));
    let run = capture(Process::shell("cat").with_stdin(&stdin)).await;
    assert!(
        run.output.starts_with("startx")
            && run.output.ends_with("xend")
            && run.output.contains("bytes omitted]")
    );
    assert_eq!(run.omitted_bytes, (stdin.len() - MAX_OUTPUT_BYTES) as u64);
    assert!(capture(Process::shell("true").with_stdin(&stdin)).await.ending.success());
}

#[tokio::test]
#[ignore = "slow"]
async fn half_a_gibibyte_of_lines_passes() {
    let line = "x".repeat(1023);
    let mut lines = Process::shell(&format!("yes {line} | head -n 512000"))
        .lines(&Supervision::default())
        .unwrap();
    let mut count = 0;
    while let Some(read) = lines.next().await {
        count += usize::from(read == line);
    }
    assert_eq!((count, lines.finish().await.unwrap().ending), (512_000, Ending::Exited(0)));
}

#[tokio::test]
async fn what_is_missing_is_named() {
    let error = async |process: Process| {
        process.capture(&Supervision::default()).await.unwrap_err().to_string()
    };
    assert!(
        error(Process::new("no-such-program", ["x"]))
            .await
            .starts_with("`no-such-program` was not found")
    );
    assert!(
        error(Process::shell("true").with_dir("no/such"))
            .await
            .starts_with("`no/such` is not a directory")
    );
}

#[tokio::test]
async fn secrets_are_redacted_across_writes_and_credentials_withheld() {
    let mut supervision = Supervision::default();
    supervision.secrets.add("open-sesame").unwrap();
    // Cargo sets this for every test, so it can stand in for an inherited key.
    supervision.secrets.add_credentials(&["CARGO_PKG_LICENSE"], &Env::default());
    let process =
        Process::shell(r#"printf open-; sleep 0.1; printf "sesame <$CARGO_PKG_LICENSE> open""#);
    assert_eq!(process.clone().capture(&supervision).await.unwrap().output, "[redacted] <> open");
    let mut trusted = process;
    trusted.credentials = vec!["CARGO_PKG_LICENSE".into()];
    assert_eq!(trusted.capture(&supervision).await.unwrap().output, "[redacted] <[redacted]> open");
}

#[tokio::test]
async fn a_stop_returns_only_when_everything_is_gone() {
    let (sandbox, supervision) = (Sandbox::new(), Supervision::default());
    let stop = async {
        ready(&sandbox).await;
        supervision.stop.request();
    };
    let (run, ()) = tokio::join!(shell_in(&sandbox, STUBBORN).capture(&supervision), stop);
    assert_eq!((run.unwrap().ending, survivors(&sandbox)), (Ending::Stopped, 0));

    let late = shell_in(&sandbox, "touch started").capture(&supervision).await.unwrap();
    assert_eq!((late.ending, sandbox.read("project/started")), (Ending::Stopped, None));
}

#[tokio::test]
async fn a_process_that_is_interrupted_first_is_heard_out() {
    crate::let_children_trap_sigint();
    let script =
        "trap 'echo the bill; exit' INT; trap '' TERM; echo ready; while :; do sleep 0.05; done";
    let supervision = Supervision::default();
    let mut process = Process::shell(script);
    process.interrupt_first = true;
    let mut lines = process.lines(&supervision).unwrap();
    assert_eq!(lines.next().await.as_deref(), Some("ready"));
    supervision.stop.request();
    assert_eq!(lines.next().await.as_deref(), Some("the bill"));
    assert_eq!(lines.finish().await.unwrap().ending, Ending::Stopped);
}

#[tokio::test]
async fn a_process_that_ignores_the_interrupt_is_ended_all_the_same() {
    let script = "trap '' INT; echo $$; exec sleep 600";
    let mut process = Process::shell(script);
    process.interrupt_first = true;
    let mut lines = process.lines(&Supervision::default()).unwrap();
    let pid = lines.next().await.unwrap();
    lines.end();
    assert_eq!(lines.finish().await.unwrap().ending, Ending::Terminated);
    assert!(!is_running(&pid));
}

#[tokio::test]
async fn dropping_the_future_ends_everything_gracefully_first() {
    let sandbox = Sandbox::new();
    let script = format!("({STUBBORN}) & trap 'touch warned; exit' TERM; wait");
    tokio::select! {
        run = capture(shell_in(&sandbox, &script)) => panic!("{run:?}"),
        () = ready(&sandbox) => {}
    }
    eventually("the processes end", || survivors(&sandbox) == 0).await;
    assert!(sandbox.read("project/warned").is_some());
}

#[tokio::test]
async fn a_background_job_is_ended_after_its_last_words() {
    let sandbox = Sandbox::new();
    let run = capture(shell_in(&sandbox, "(echo late; exec sleep 600) & echo $! >pids")).await;
    assert_eq!(
        (run.output.as_str(), run.ending, survivors(&sandbox)),
        ("late\n", Ending::Exited(0), 0)
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_daemon_is_spared_unless_asked() {
    let sandbox = Sandbox::new();
    let mut daemon = shell_in(
        &sandbox,
        "setsid sh -c 'echo $$ >pids; exec sleep 600' & until [ -s pids ]; do sleep 0.01; done",
    );
    capture(daemon.clone()).await;
    assert_eq!(survivors(&sandbox), 1);
    capture(shell_in(&sandbox, "kill $(cat pids); rm pids")).await;
    daemon.end_daemons = true;
    capture(daemon).await;
    assert_eq!(survivors(&sandbox), 0);
}

#[tokio::test]
async fn a_process_that_closes_its_output_still_runs_and_times_out() {
    let limit = Duration::from_millis(300);
    assert_eq!(
        capture(Process::shell("exec >&- 2>&-; sleep 0.2; exit 5")).await.ending,
        Ending::Exited(5)
    );
    let mut silent = Process::shell("exec >&- 2>&-; sleep 600");
    silent.idle_timeout = Some(limit);
    assert_eq!(capture(silent).await.ending, Ending::Idle(limit));
}

/// Runs twice: as the test, and as the engine that the test kills.
#[tokio::test]
async fn after_sigkill_the_lock_is_held_until_everything_is_gone() {
    if let Ok(dir) = std::env::var("ENGINE_DIR") {
        let lock = File::create_new(format!("{dir}/lock")).unwrap();
        lock.lock().unwrap();
        let supervision = Supervision::default().with_lock(Arc::new(lock));
        let run = Process::shell(STUBBORN).with_dir(dir).capture(&supervision).await;
        panic!("the engine was not killed: {run:?}");
    }
    let sandbox = Sandbox::new();
    let mut engine = tokio::process::Command::new(std::env::current_exe().unwrap());
    engine
        .arg("after_sigkill_the_lock_is_held")
        .env("ENGINE_DIR", sandbox.dir())
        .stdout(std::process::Stdio::null());
    let mut engine = engine.kill_on_drop(true).spawn().unwrap();
    ready(&sandbox).await;
    assert!(survivors(&sandbox) >= 2);
    engine.kill().await.unwrap();

    let lock = File::open(sandbox.path("project/lock")).unwrap();
    eventually("the lock is released", || lock.try_lock().is_ok()).await;
    assert_eq!(survivors(&sandbox), 0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_child_inherits_neither_the_lock_nor_the_lifeline() {
    let sandbox = Sandbox::new();
    let lock = Arc::new(File::create_new(sandbox.path("lock")).unwrap());
    let run = Process::shell("ls /proc/$$/fd; true")
        .capture(&Supervision::default().with_lock(lock))
        .await
        .unwrap();
    let direct =
        std::process::Command::new("sh").args(["-c", "ls /proc/$$/fd; true"]).output().unwrap();
    assert_eq!(run.output.as_bytes(), direct.stdout);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn processes_listed_in_a_copy_of_a_lock_file_are_left_to_the_original() {
    let sandbox = Sandbox::new();
    let under = |lock: File| Supervision::default().with_lock(Arc::new(lock));
    let original = under(File::create_new(sandbox.path("lock")).unwrap());
    let mut lines = Process::shell("echo $$; exec sleep 600").lines(&original).unwrap();
    let pid = lines.next().await.unwrap();
    assert!(sandbox.read("lock").unwrap().contains(&pid));

    std::fs::copy(sandbox.path("lock"), sandbox.path("copy")).unwrap();
    let copy = under(File::options().read(true).write(true).open(sandbox.path("copy")).unwrap());
    Process::shell("true").capture(&copy).await.unwrap();
    assert!(is_running(&pid));
}
