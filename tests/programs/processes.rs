//! Many child processes, and ones that a kill left behind.

// Most of these tests read `/proc`.
#![cfg_attr(not(target_os = "linux"), allow(unused))]

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use smithers_testkit::{Sandbox, is_running};

use crate::program::*;

#[test]
fn a_wide_fan_out_waits_for_file_descriptors() {
    for limit in [1024, 128] {
        let sandbox = with_middle("sleep 0.2");
        let mut limited = Command::new("sh");
        limited.args(["-c", &format!(r#"ulimit -Sn {limit}; exec "$0" fan-out"#)]);
        limited.arg(executable("test-cases"));
        run(&mut confined(&sandbox, limited)).expect(0);
        assert_eq!(log(&sandbox).len(), 200);
    }
}

fn kill(pid: &str) {
    kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    wait_until("it dies", || !is_running(pid));
}

/// Starts a case, and once its step has written `pid`, kills the engine and the step's watchdog.
#[cfg(target_os = "linux")]
fn leave_a_process_behind(sandbox: &Sandbox, name: &str) -> String {
    let mut engine = start(&mut case(sandbox, &[name]));
    let written = || sandbox.read("project/pid").filter(|pid| pid.ends_with('\n'));
    wait_until("the step starts", || written().is_some());
    let pid = written().unwrap().trim().to_owned();
    wait_until("the step is listed", || {
        fs::read_to_string(list_of_processes(sandbox)).unwrap().contains('@')
    });

    let parent = engine.child().id().to_string();
    let children = Command::new("ps").args(["-ww", "-o", "pid=,args=", "--ppid", &parent]).output();
    let children = String::from_utf8(children.unwrap().stdout).unwrap();
    let watchdog = children.lines().find(|line| line.contains("smithers-watchdog")).unwrap();
    kill(watchdog.split_whitespace().next().unwrap());
    engine.kill();
    assert!(is_running(&pid));
    pid
}

#[cfg(target_os = "linux")]
fn list_of_processes(sandbox: &Sandbox) -> std::path::PathBuf {
    let locks = smithers::db::locate(&sandbox.dir()).with_added_extension("locks");
    let mut files = fs::read_dir(locks).unwrap().map(|entry| entry.unwrap().path());
    files.find(|path| path.extension().is_some_and(|end| end == "children")).unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn a_resume_ends_what_was_left_running_before_it_starts_the_step_again() {
    for (name, first_time) in [
        ("agent", "echo $$ >pid; exec sleep 600"),
        ("steps", "exec env -i /bin/sh -c 'echo $$ >pid; exec sleep 600'"),
        ("steps", "setsid sh -c 'echo $$ >pid; exec sleep 600'; exit"),
    ] {
        let script = format!(
            "if [ ! -e pid ]; then {first_time}; fi
             ps -o stat= -p $(cat pid) | grep -v Z >rivals
             {CLAUDE_RESULT}"
        );
        let sandbox = with_middle(&script);
        sandbox.fake("claude", &script);
        let pid = leave_a_process_behind(&sandbox, name);
        let resumed = run(&mut case(&sandbox, &[name]));
        if is_running(&pid) {
            kill(&pid);
        }
        resumed.expect(0);
        assert_eq!(sandbox.read("project/rivals").unwrap(), "", "{first_time}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_resume_leaves_alone_a_process_that_has_come_to_have_the_same_pid() {
    let sandbox = Sandbox::new();
    let script = format!("if [ ! -e pid ]; then echo $$ >pid; exec sleep 600; fi\n{CLAUDE_RESULT}");
    sandbox.fake("claude", &script);
    let pid = leave_a_process_behind(&sandbox, "agent");
    kill(&pid);

    // No test can choose a pid, so the list is made to name the newcomer's.
    let mut newcomer = start(Command::new("sleep").arg("600").process_group(0));
    let list = fs::read_to_string(list_of_processes(&sandbox)).unwrap();
    let mut lines: Vec<_> = list.lines().map(str::to_owned).collect();
    let line = lines.iter_mut().find(|line| line.contains(&format!(" {pid} "))).unwrap();
    let reused = line.replace(&format!(" {pid} "), &format!(" {} ", newcomer.child().id()));
    *line = format!("{:<1$}", reused.trim_end(), line.len());
    fs::write(list_of_processes(&sandbox), lines.join("\n") + "\n").unwrap();

    run(&mut case(&sandbox, &["agent"])).expect(0);
    assert!(!newcomer.has_ended());
}
