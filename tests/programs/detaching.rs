//! `--detach`.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Signal, getsid, kill_process, kill_process_group};
use serde_json::Value;
use smithers::db::Status;
use smithers_testkit::{Sandbox, is_running};

use crate::program::*;

/// A detached process, which is killed if its test ends first.
pub struct Background {
    pub pid: Pid,
    pub report: Value,
    has_ended: bool,
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        let events = run(command.args(["--detach", "--json"])).expect(0).events();
        let [report] = &events[..] else { panic!("{events:?}") };
        assert_eq!(report["event"], "detached");
        let pid = Pid::from_raw(report["pid"].as_i64().unwrap() as i32).unwrap();
        Self { pid, report: report.clone(), has_ended: false }
    }

    /// Waits for its end, and gives its log.
    pub fn finish(mut self) -> String {
        wait_until("it ends", || !is_running(&self.pid.as_raw_pid().to_string()));
        self.has_ended = true;
        fs::read_to_string(self.report["log"].as_str().unwrap()).unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if !self.has_ended {
            _ = kill_process(self.pid, Signal::KILL);
        }
    }
}

#[tokio::test]
async fn it_prints_the_id_of_a_recorded_run_and_holds_none_of_its_starters_pipes() {
    let sandbox = with_middle(HOLD);
    // `run` reads both pipes to their ends, and the run cannot end before `go` exists.
    let started = run(&mut case(&sandbox, &["steps", "--detach"]));
    let recorded = executions(&sandbox).await.remove(0);
    sandbox.write("project/go", "");
    let started = started.expect(0).says(&format!("smithers wait {}", recorded.id));
    assert_eq!(started.stdout, format!("{}\n", recorded.id));
    assert_eq!(recorded.status, Status::Running);
    assert_eq!(recorded.launch.unwrap().args, ["steps"]);

    wait_until("it ends", || !is_running(&recorded.pid.unwrap().to_string()));
    let (_, output) = started.stderr.trim_end().rsplit_once("tail -f ").unwrap();
    assert!(fs::read_to_string(output).unwrap().contains("completed after"));
}

#[tokio::test]
async fn a_detached_run_survives_a_hangup_of_its_job_and_a_rebuild_of_its_program() {
    let sandbox = with_middle(HOLD);
    let program = install_program(&sandbox);
    let mut job = heeding_hangups("sh");
    job.args(["-c", "nightly steps --detach && echo detached >>log; sleep 600"]).process_group(0);
    let mut job = start_until(&sandbox, &mut confined(&sandbox, job), "detached");
    let pid = executions(&sandbox).await[0].pid.unwrap();
    let leader = Pid::from_raw(pid as i32).unwrap();
    let session = getsid(Some(leader));

    kill_process_group(Pid::from_child(job.child()), Signal::HUP).unwrap();
    let job = job.finish();
    fs::rename(sandbox.write("bin/rebuilt", "not a program"), &program).unwrap();
    sandbox.write("project/go", "");
    wait_until("it ends", || !is_running(&pid.to_string()));
    assert_eq!((job.code, session), (None, Ok(leader)));
    assert_eq!(executions(&sandbox).await[0].status, Status::Completed);
    assert_eq!(log(&sandbox).last().unwrap(), "last plain");
}

#[test]
fn bad_flags_and_refusals_fail_in_the_foreground() {
    let sandbox = with_middle(HOLD);
    let detach = |arguments: &[&str]| run(case(&sandbox, arguments).arg("--detach")).expect(2);
    detach(&["once", "--max-cost", "lots"]).says("give an amount");
    detach(&["once", "--agent-script", "missing.json"]).says("missing.json");
    detach(&["once", "--resume", "nothing"]).says("needs an earlier run");

    let running = start_until(&sandbox, &mut case(&sandbox, &["once"]), "middle");
    detach(&["once"]).says("process");
    running.kill();
    // Only the engine, as it runs the tree again, finds the step that was cut short.
    assert_eq!(detach(&["once"]).says("--retry").stdout, "");
    assert_eq!(detach(&["once", "--json"]).events()[0]["status"], "refused");
    assert_eq!(log(&sandbox), ["middle"]);
}

#[test]
fn a_detached_resume_says_what_it_keeps_and_adds_to_the_same_log() {
    let sandbox = with_middle("test -e go");
    let first = Background::start(&mut case(&sandbox, &["steps", "--max-cost", "3"]));
    let path = first.report["log"].as_str().unwrap().to_owned();
    assert!(first.finish().contains(r#""status":"failed""#));

    sandbox.write("project/go", "");
    run(&mut case(&sandbox, &["steps", "--detach"])).expect(0).says("keeps `--max-cost=3`");
    let output = || fs::read_to_string(&path).unwrap();
    wait_until("it completes", || output().contains("completed after"));
    assert!(output().contains(r#""status":"failed""#));
}

#[test]
fn a_run_that_fails_or_is_exhausted_before_any_step_does_so_in_the_foreground() {
    let sandbox = Sandbox::new();
    let failed = run(&mut case(&sandbox, &["unknown", "--detach"])).expect(1);
    assert_eq!(failed.says("there is no such case").stdout, "");

    sandbox.write("project/script.json", r#"[{"reply": "Done.", "cost_usd": 2}]"#);
    let mut spend = case(&sandbox, &["agent", "--agent-script", "script.json", "--max-cost", "1"]);
    run(&mut spend).expect(3);
    let again = run(spend.args(["--detach", "--json"])).expect(3).says("its summary is in");
    assert_eq!(again.events()[0]["status"], "exhausted");
}

#[test]
fn a_run_with_nothing_to_do_prints_its_id() {
    let sandbox = Sandbox::new();
    sandbox.write("project/plan", "");
    let background = Background::start(&mut case(&sandbox, &["plan"]));
    assert!(background.finish().contains(r#""status":"completed""#));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_run_goes_on_after_its_terminal_has_closed_and_its_death_is_still_told() {
    let sandbox = with_middle(&format!("{HOLD}; echo went on >>log; exec sleep 600"));
    let program = install_program(&sandbox);
    let (keyboard, device) = crate::terminal::open_pty();
    let mut shell = heeding_hangups("setsid");
    shell.args(["--ctty", "sh", "-c"]);
    shell.arg("nightly steps --detach --notify 'cat >told' && echo detached >>log; exec sleep 600");
    let mut shell = confined(&sandbox, shell);
    shell.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap()).stderr(device);
    let shell = start_until(&sandbox, &mut shell, "detached");
    let pid = Pid::from_raw(executions(&sandbox).await[0].pid.unwrap() as i32).unwrap();
    let background = Background { pid, report: Value::Null, has_ended: false };

    drop(keyboard);
    assert_eq!(shell.finish().code, None, "the hangup ends the shell");
    fs::rename(sandbox.write("bin/rebuilt", "not a program"), program).unwrap();
    sandbox.write("project/go", "");
    wait_until("it goes on", || log(&sandbox).contains(&"went on".to_owned()));
    assert_eq!(executions(&sandbox).await[0].status, Status::Running);
    assert_eq!(sandbox.read("project/told"), None);

    // This sends SIGKILL.
    drop(background);
    let told = || sandbox.read("project/told").unwrap_or_default();
    wait_until("its death is told", || told().contains(r#""event":"died""#));
}

/// Puts a copy of the cases' program on the sandbox's `PATH`, as `nightly`.
fn install_program(sandbox: &Sandbox) -> PathBuf {
    let program = sandbox.path("bin/nightly");
    // Copied by another process: a file that a thread here held open across a fork could not be run.
    let copied = Command::new("cp").arg(executable("test-cases")).arg(&program).status();
    assert!(copied.unwrap().success());
    program
}
